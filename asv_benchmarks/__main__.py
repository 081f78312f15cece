"""The command line of the measuring tools."""

import argparse
import importlib

parser = argparse.ArgumentParser(prog="python -m asv_benchmarks", description="Measure fastols.")
commands = parser.add_subparsers(required=True, metavar="command")


def command(name, function, purpose):
    subparser = commands.add_parser(name, help=purpose, description=purpose)
    subparser.set_defaults(function=function)
    return subparser


def may_write(subparser):
    subparser.add_argument("--write", action="store_true", help="put the results in the docs")
    return subparser


board = may_write(command("board", "board.speed:run", "time fastols beside its peers"))
board.add_argument("--only", metavar="REGEX", help="only the workloads whose names match")
may_write(command("sweep", "board.speed:sweep", "time every width from 1 to 40 beside the peers"))
may_write(command("real", "board.real:run", "time fastols beside its peers on real data sets"))
may_write(command("accuracy", "board.accuracy:run", "count correct digits beside the peers"))
may_write(command("scaling", "board.scaling:run", "time large fits on more and more threads"))

files = may_write(
    command("files", "board.formulas:files", "time a file's fit beside its bare scan")
)
files.add_argument("--gigabytes", type=float, default=10, help="of the file that measures memory")
first_fit = may_write(
    command(
        "first-fit", "board.first_fit:run", "time a new process from a wheel beside scikit-learn"
    )
)
first_fit.add_argument("wheel", help="a wheel that .ci/wheel built")


def may_choose(subparser):
    subparser.add_argument("--only", metavar="REGEX", help="only the benchmarks whose names match")
    return subparser


def keeps_history(subparser):
    subparser.add_argument("--machine", metavar="NAME", help="for its results (default: the CPU's)")
    return may_choose(subparser)


gate = may_choose(
    command("gate", "tracking.gate:run", "fail if a commit is slower or less accurate than another")
)
gate.add_argument("base", help="the commit to compare with")
gate.add_argument("head", nargs="?", default="HEAD", help="the commit on trial (default: HEAD)")

dashboard = keeps_history(
    command("dashboard", "tracking.dashboard:run", "make a dashboard of this machine")
)
dashboard.add_argument(
    "commits", nargs="?", default="HEAD", help="a commit, or a range such as main~5..main"
)
dashboard.add_argument(
    "--all", action="store_true", dest="whole", help="every benchmark and every row of the board"
)
dashboard.add_argument("--serve", action="store_true", help="then open the pages in a browser")

publish = keeps_history(
    command("publish", "tracking.publish:run", "measure new commits, and push their results")
)
publish.add_argument("--remote", default="origin", help="which keeps them (default: origin)")
publish.add_argument("--limit", type=int, default=10, help="on the commits a run (default: 10)")

may_choose(
    command("noise", "tracking.noise:run", "check that runs agree, and that a slowdown is flagged")
)

command("smoke", "tracking.measure:smoke", "run each benchmark once, at its small size")

arguments = vars(parser.parse_args())
module, function = arguments.pop("function").split(":")
raise SystemExit(getattr(importlib.import_module(f".{module}", __package__), function)(**arguments))

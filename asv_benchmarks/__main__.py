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

gate = command(
    "gate", "tracking.gate:run", "fail if a commit is slower or less accurate than another"
)
gate.add_argument("base", help="the commit to compare with")
gate.add_argument("head", nargs="?", default="HEAD", help="the commit on trial (default: HEAD)")
gate.add_argument("--only", metavar="REGEX", help="only the benchmarks whose names match")

dashboard = command(
    "dashboard", "tracking.dashboard:run", "benchmark commits and publish asv's pages"
)
dashboard.add_argument("commits", help="a range of commits on main, such as main~5..main")
dashboard.add_argument("--only", metavar="REGEX", help="only the benchmarks whose names match")

command("smoke", "tracking.suite:smoke", "run each benchmark once, at its small size")

arguments = vars(parser.parse_args())
module, function = arguments.pop("function").split(":")
raise SystemExit(getattr(importlib.import_module(f".{module}", __package__), function)(**arguments))

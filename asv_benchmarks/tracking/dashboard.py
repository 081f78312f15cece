"""Make a dashboard of this machine."""

import contextlib
import functools
import http.server
import threading
import webbrowser

from asv_benchmarks.tracking import front_page, git, history, suite

RESULTS, SITE = suite.HOME / ".asv" / "history", suite.HOME / ".asv" / "site"

# Something of most families, in the time that a newcomer will wait for their kernels to compile.
QUICK = (
    r"\.(Fit|FitLine|FitManyColumns|FitPandas|EstimatorFit|Predict|FitMidSize|FitNearCopy|Lstsq|Ols"
    r"|Ridge|RobustErrors|Formula|OneFactor|Groups|Rolling|Update|Contrast|Import)\."
)
_SOME_FAILED = 2  # as in asv; the rest is still worth seeing


def run(commits, only, whole, machine, serve):
    names = suite.matching(only or ("" if whole else QUICK))
    if not (chosen := git.commits(commits)):
        raise SystemExit(f"{commits!r} holds no commit. Give a range such as main~5..main.")
    if not set(chosen) <= set(lineage := git.lineage()):
        raise SystemExit(f"{commits!r} is not all in the history of HEAD. Check out its branch.")
    machine = machine or history.this_machine()
    for commit in chosen[:-1]:
        history.complete(RESULTS, machine, commit, names)
    board = "whole" if whole else None if only else "quick"
    newest = history.current(history.complete(RESULTS, machine, chosen[-1], names, board))
    front_page.write_site(SITE, RESULTS, machine, lineage, git.address())
    if failed := [name for name in names if isinstance(newest[name], str)]:
        print("\n".join(f"{name} failed with {newest[name]}" for name in failed))
    print(f"The dashboard is {SITE / 'index.html'}", flush=True)
    if serve:
        _serve()
    return _SOME_FAILED if failed else 0


def _serve():
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=SITE)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        address = f"http://127.0.0.1:{server.server_port}/"
        print(f"It is served at {address} until Ctrl-C.", flush=True)
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        with contextlib.suppress(KeyboardInterrupt):
            server.serve_forever()

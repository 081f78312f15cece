"""Measure new commits, keep their results on a branch of the remote, and write the pages.

The branch is changed by git's plumbing alone, so the checkout stays as it is, and is never forced.
"""

import tempfile
from pathlib import Path

from asv_benchmarks.tracking import dashboard, front_page, git, history, suite

BRANCH = "refs/heads/benchmark-results"
_ATTEMPTS = 10
_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in [("NAME", "fastols benchmarks"), ("EMAIL", "")]
}


def run(only, machine, remote, limit):
    names, lineage = suite.matching(only), git.lineage()
    machine = machine or history.this_machine()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _download(remote, folder)
        measured = {record["commit"] for record in history.load(folder, lineage).get(machine, [])}
        for commit in due(lineage, measured)[: max(limit, 1)]:
            board = "whole" if commit == lineage[-1] and not only else None
            history.complete(folder, machine, commit, names, board)
            path = history.path_of(folder, machine, commit.hash)
            upload(remote, path.relative_to(folder).as_posix(), path.read_bytes(), commit.hash)
        _download(remote, folder)  # with what other runs have added since
        front_page.write_site(dashboard.SITE, folder, machine, lineage, git.address(remote))
    print(f"The pages are in {dashboard.SITE}")


def due(lineage, measured):
    """Return the newest commit, and then those that were missed since the first one measured."""
    first = next((i for i, commit in enumerate(lineage) if commit.hash in measured), len(lineage))
    missed = [commit for commit in lineage[first:-1] if commit.hash not in measured]
    return [lineage[-1], *reversed(missed)]


def upload(remote, path, content, commit):
    """Put one file on the branch. If another run pushes first, put it on top of that."""
    blob, tip = git.git("hash-object", "-w", "--stdin", input=content), _fetch(remote)
    for _ in range(_ATTEMPTS):
        tree = _tree_with(tip, path, blob)
        if tip and tree == git.git("rev-parse", f"{tip}^{{tree}}"):
            return
        parents, subject = ["-p", tip] if tip else [], f"Record the benchmarks of {commit[:8]}"
        made = git.git("commit-tree", *parents, "-m", subject, tree, **_IDENTITY)
        try:
            git.git("push", "--quiet", "--", remote, f"{made}:{BRANCH}")
            return
        except git.GitError:
            tip, earlier = _fetch(remote), tip
            if tip == earlier:  # so it was refused for some other reason
                raise
    raise SystemExit(f"Other runs pushed to {BRANCH} first, {_ATTEMPTS} times. Run this again.")


def _tree_with(tip, path, blob):
    with tempfile.TemporaryDirectory() as scratch:
        index = {"GIT_INDEX_FILE": str(Path(scratch, "index"))}
        git.git("read-tree", tip or "--empty", **index)
        git.git("update-index", "--add", "--cacheinfo", "100644", blob, path, **index)
        return git.git("write-tree", **index)


def _fetch(remote):
    """Return the branch's newest commit, or None before the first run."""
    if not (listed := git.git("ls-remote", "--", remote, BRANCH)):
        return None
    git.git("fetch", "--quiet", "--no-tags", "--", remote, BRANCH)
    return listed.split()[0]


def _download(remote, folder):
    if tip := _fetch(remote):
        git.extract(tip, folder)

"""What the tools need from the repository."""

import io
import os
import re
import subprocess
import tarfile
import urllib.parse
from typing import NamedTuple

from asv_benchmarks.tracking.suite import HOME

ROOT = HOME.parent


class GitError(SystemExit):
    pass


class Commit(NamedTuple):
    hash: str
    time: int
    subject: str


def raw(*arguments, input=None, **variables):
    done = subprocess.run(
        ["git", *arguments], cwd=ROOT, input=input, env=os.environ | variables, capture_output=True
    )
    if done.returncode:
        reason = " ".join(done.stderr.decode(errors="replace").split())
        raise GitError(f"`git {' '.join(arguments)}` failed: {reason}")
    return done.stdout


def git(*arguments, **options):
    return raw(*arguments, **options).decode(errors="replace").strip()


def commits(revisions):
    """Return one commit, or the first parents in a range, the oldest first."""
    walk = "--first-parent" if re.search(r"\.\.|\^!", revisions) else "--no-walk"
    return _log(walk, "--end-of-options", revisions)


def lineage():
    """Return HEAD and its first parents, the oldest first."""
    return _log("--first-parent", "HEAD")


def _log(*arguments):
    listed = git(
        "log", "-z", "--reverse", "--no-show-signature", "--format=%H %at %s", *arguments, "--"
    )
    lines = (line.split(" ", 2) for line in listed.split("\0") if line)
    return [Commit(name, int(time), subject) for name, time, subject in lines]


def extract(tree, folder):
    with tarfile.open(fileobj=io.BytesIO(raw("archive", tree))) as archive:
        archive.extractall(folder, filter="data")


def address(remote="origin"):
    """Return the project's web address, from GitHub Actions or the remote, if it has one."""
    server, project = map(os.environ.get, ["GITHUB_SERVER_URL", "GITHUB_REPOSITORY"])
    if server and project:
        return web_address(f"{server}/{project}")
    return web_address(git("config", "--default", "", f"remote.{remote}.url"))


def web_address(url):
    """Return where a remote is on the web, with no user name or token, or None for a folder."""
    url = re.sub(r"^((?:[^/@]+@)?[\w-]+\.[\w.-]+):(?!//)/?", r"ssh://\1/", url)
    parts = urllib.parse.urlsplit(url)
    path = urllib.parse.quote(parts.path.rstrip("/").removesuffix(".git"), safe="/%")
    if parts.scheme in ("http", "https"):
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
    return f"https://{parts.hostname}{path}" if parts.scheme in ("ssh", "git") else None

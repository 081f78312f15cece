"""A repository with the real tools, a toy package, and a suite that times nothing."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

TOOLS = Path(__file__).parents[1] / "asv_benchmarks"

SUITE = """
    import fastols
    from asv_benchmarks.benchmarks.feature import Feature, public

    class Sums(Feature):
        shapes = {"small": (100, 5), "large": (2000, 30)}

        def prepare(self, *shape):
            return public("add")

        def in_turn(self, size):
            return 0.2, fastols.COST

        def track_memory(self, size):
            return fastols.MEMORY

        def error(self, result):
            return result
"""
HEADLINE = """
    def race_all(whole):
        def row(name, seconds, peer):
            ours = {"name": "fastols", "seconds": seconds, "digits": 15.0}
            peer = peer and {"name": peer, "seconds": 1e-3, "digits": 9.0}
            return {"name": name, "ours": ours, "peer": peer, "share": 0.75}

        return {
            "software": "Python",
            "limits": {"bytes_per_second": 5e10, "flops_per_second": 2e11},
            "rows": [row("a win", 2e-4, "NumPy"), row("a loss", 4e-3, "R"), row("lone", 1, None)],
            "missing": ["an_absent_peer"],
            "failed": [],
        }
"""


class Project:
    def __init__(self, root):
        self.root, self.site = root, root / "asv_benchmarks" / ".asv" / "site"
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("GIT_", "GITHUB_", "PYTHONPATH"))
        } | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}

    @classmethod
    def create(cls, root, rounds=1):
        project, tools = cls(root), root / "asv_benchmarks"
        shutil.copytree(TOOLS / "tracking", tools / "tracking")
        shared = ("__init__", "feature", "reference", "versions")
        for name in ["__init__.py", "__main__.py", "asv.conf.json"] + [
            f"benchmarks/{name}.py" for name in shared
        ]:
            project.write(f"asv_benchmarks/{name}", (TOOLS / name).read_text("utf-8"))
        with open(tools / "tracking" / "measure.py", "a") as file:  # each round costs a process
            file.write(f"MOST_ROUNDS = {rounds}\n")
        project.write("asv_benchmarks/benchmarks/toy.py", SUITE)
        project.write("asv_benchmarks/board/headline.py", HEADLINE)
        project.write(".gitignore", ".asv/\n__pycache__/\n")
        project.git("init", "--initial-branch=main")
        return project

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(textwrap.dedent(text), "utf-8")

    def commit(self, subject="Change it", add="return 1e-15", cost=2.0, memory=4e6):
        function = f"def add(): {add}" if add else ""
        self.write(
            "fastols/__init__.py", f"import os\nCOST, MEMORY = {cost}, {memory}\n{function}\n"
        )
        self.git("add", "--all")
        identity = "-c", "user.name=test", "-c", "user.email="
        self.git(*identity, "commit", "--allow-empty", "-m", subject)
        return self.git("rev-parse", "HEAD")

    def git(self, *arguments):
        done = self._run("git", *arguments)
        assert done.returncode == 0, done.stdout
        return done.stdout.strip()

    def tool(self, *arguments, status=0):
        done = self._run(sys.executable, "-m", "asv_benchmarks", *arguments)
        assert done.returncode == status, done.stdout
        assert "Traceback" not in done.stdout
        return done.stdout

    def page(self, name="index.html"):
        return (self.site / name).read_text("utf-8")

    def asv(self, name):
        return json.loads(self.page(f"asv/{name}"))

    def _run(self, *command):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(command, cwd=self.root, env=self.environment, timeout=300, **streams)

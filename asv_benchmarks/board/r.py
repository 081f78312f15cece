"""R's packages as optional peers. They run in a process that waits for each call."""

import functools
import shutil
import subprocess
import tempfile
import weakref
from pathlib import Path

import numpy as np

# Each line of input is an expression, and each line of output its numbers.
_LOOP = """
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
    cat(sprintf("%.17g", as.numeric(eval(parse(text = line)))), "\\n")
    flush(stdout())
}
"""


@functools.cache
def has(package):
    """Return whether `Rscript` is on the path, and has the package."""
    if shutil.which("Rscript") is None:
        return False
    return not subprocess.run(
        ["Rscript", "-e", f"library({package})"], capture_output=True
    ).returncode


class Session:
    """An R process that has loaded a package, and holds some arrays under their names."""

    def __init__(self, package, **arrays):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(["Rscript", "-e", _LOOP], text=True, **pipes)
        weakref.finalize(self, self._process.communicate)
        self(f"library({package}); 0")
        with tempfile.TemporaryDirectory() as folder:
            for name, values in arrays.items():
                is_whole = values.dtype.kind == "i"
                values.T.astype("i4" if is_whole else "f8").tofile(path := Path(folder, name))
                kind = "integer" if is_whole else "double"
                read = f'readBin("{path.as_posix()}", "{kind}", {values.size})'
                self(
                    f"{name} <- {f'matrix({read}, {len(values)})' if values.ndim > 1 else read}; 0"
                )

    def __call__(self, expression):
        print(expression, file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            raise RuntimeError(f"R stopped at {expression}")
        return np.array(line.split(), float)

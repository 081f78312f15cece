import doctest
import re
from pathlib import Path

import pytest

import fastols


@pytest.mark.parametrize(
    "name", [name for name in fastols.__all__ if ">>>" in getattr(fastols, name).__doc__]
)
def test_docstring_examples(name):
    public, runner = getattr(fastols, name), doctest.DocTestRunner()
    ours = [kind for kind in getattr(public, "__mro__", ()) if "fastols" in kind.__module__]
    members = [public, *(member for kind in ours for member in vars(kind).values())]
    for text in filter(None, (member.__doc__ for member in members if callable(member))):
        runner.run(doctest.DocTestParser().get_doctest(text, {name: public}, name, None, 0))
    assert runner.tries > 0
    assert runner.failures == 0


def test_a_fit_loads_no_library_that_it_does_not_need(python):
    script = """
        import sys
        print("numba" in sys.modules)
        fastols.fit(rng.random((100, 3)), rng.random(100)).bse
        print(list({"sklearn", "narwhals", "pandas", "dask", "scipy.stats"} & set(sys.modules)))
    """
    assert python(script).splitlines() == ["False", "[]"]


def test_imports_point_down_the_layers():
    layers = ["_cli", "_compat", "_api", "_results", "_inputs", "_engine", "_jit"]
    for depth, layer in enumerate(layers):
        for file in Path(fastols.__path__[0], layer).rglob("*.py"):
            source = file.read_text(encoding="utf-8")
            assert not set(re.findall(r"from \.\.+(\w+)", source)) & set(layers[:depth]), file
            assert layer == "_jit" or not re.search(r"(import|from) (numba|llvmlite)", source), file


def test_an_unknown_name():
    with pytest.raises(AttributeError, match="no attribute 'fitt'"):
        fastols.fitt  # noqa: B018


def test_the_api_reference_lists_every_public_name():
    reference = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    members = [
        name
        for kind in (fastols.Fit, fastols.Fits, fastols.Moments)
        for name in dir(kind)
        if not name.startswith("_")
    ]
    assert [
        name for name in fastols.__all__ + members if not re.search(rf"[`.]{name}[`(]", reference)
    ] == []

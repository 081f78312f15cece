import ast
import doctest
import graphlib
import inspect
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


def test_no_imports_go_round_in_a_circle():
    """Those inside functions and those for the type checker count too."""
    root, graph = Path(fastols.__path__[0]), {}
    for file in root.rglob("*.py"):
        nodes = ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        graph[file] = {
            file.parents[node.level - 1].joinpath(*name.split(".")).with_suffix(".py")
            for node in nodes
            if isinstance(node, ast.ImportFrom) and node.level
            for name in ([node.module] if node.module else [alias.name for alias in node.names])
        }
    assert root / "_engine" / "driver.py" in graph[root / "_api" / "fit.py"]
    graphlib.TopologicalSorter(graph).prepare()


def public_callables():
    for name in fastols.__all__:
        if not isinstance(public := getattr(fastols, name), type):
            yield public
            continue
        ours = [kind for kind in public.__mro__ if kind.__module__.startswith("fastols")]
        for kind in ours:
            for member, value in vars(kind).items():
                function = getattr(value, "__func__", value)
                if not member.startswith("_") and inspect.isfunction(function):
                    yield function


@pytest.mark.parametrize(
    "function", dict.fromkeys(public_callables()), ids=lambda f: f.__qualname__
)
def test_every_parameter_and_result_is_documented(function):
    text, signature = inspect.getdoc(function), inspect.signature(function)
    listed = re.findall(r"^\S.*", text.partition("Parameters\n---")[2], re.MULTILINE)
    named = set(re.findall(r"\w+", " ".join(line.partition(":")[0] for line in listed)))
    assert set(signature.parameters) - {"self", "cls"} <= named
    assert signature.return_annotation is None or "Returns\n---" in text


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

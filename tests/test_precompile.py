"""The list of kernels that wheels and ``fastols warmup`` compile."""

import ast
from pathlib import Path

import fastols


def test_every_kernel_in_the_source_is_listed(python):
    """This finds kernels that no import makes. conftest.py watches for their variants."""
    script = """
        from fastols._engine.precompile import every_kernel
        kernels = every_kernel()
        assert len({each.name for each in kernels}) == len(kernels), "two share a name"
        assert not any(each._entry for each in kernels), "an import runs one"
        bodies = [each._function for each in kernels]
        print([(body.__module__, body.__code__.co_firstlineno) for body in bodies])
    """
    listed, root = ast.literal_eval(python(script)), Path(fastols.__path__[0])
    makers, unlisted = ("kernel", "subroutine"), []
    for file in root.rglob("*.py"):
        module = ".".join(file.relative_to(root.parent).with_suffix("").parts)
        lines = [line for home, line in listed if home == module]
        for top in ast.parse(file.read_text(encoding="utf-8")).body:
            nodes = list(ast.walk(top))
            uses = [node.func for node in nodes if isinstance(node, ast.Call)]
            uses += [use for node in nodes for use in getattr(node, "decorator_list", ())]
            if any(getattr(use, "id", "") in makers for use in uses):
                start = min(getattr(node, "lineno", top.lineno) for node in nodes)
                inside = [line for line in lines if start <= line <= top.end_lineno]
                # A factory may take its kernel's body from elsewhere in its file.
                has_body = any(isinstance(node, ast.FunctionDef) for node in nodes[1:])
                if not (inside if has_body else lines):
                    unlisted.append(f"{module}, line {top.lineno}")
    assert unlisted == [], "make these in _engine/precompile.py"

"""A benchmark's version, which changes with its workload and with nothing else.

asv's own version covers only the measuring method, which all features inherit. This one covers
all that those methods can reach in the suite: attributes, functions and constants, in any file.
Comments, docstrings, layout and code that is out of reach do not count.
"""

import ast
import copy
import functools
import hashlib
import inspect
import re
import sys
from pathlib import Path

_ENTRY = re.compile(r"setup$|(time|timeraw|track)_")


def version_of(benchmark):
    """Return a digest of the workload of a benchmark, which is an instance of its class."""
    return _digest(type(benchmark))


@functools.cache
def _digest(owner):
    words = {"__init__", "__call__", *filter(_ENTRY.match, dir(owner))}
    while True:
        reach = _Reach(owner, words)
        text = reach.describe(owner)
        if reach.words == words:
            return hashlib.sha256(text.encode()).hexdigest()[:16]
        words = reach.words


class _Reach:
    """Describes what a class can reach, given the attributes and strings known to be in use."""

    def __init__(self, owner, known):
        self.known, self.words, self.seen = known, set(known), set()
        self.folders = {Path(__file__).resolve().parent, _folder(owner)}

    def describe(self, value):
        if isinstance(value, str):
            self.words.add(str(value))
            return repr(str(value))
        if isinstance(value, dict):
            return self.describe(list(value.items()))
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self.describe, value))}]"
        if isinstance(value, set | frozenset):
            return self.describe(sorted(value, key=repr))
        if isinstance(value, functools.partial):
            return self.describe([value.func, value.args, value.keywords])
        if isinstance(value, property):
            return self.describe(value.fget)
        if inspect.ismodule(value):
            return "" if _folder(value) in self.folders else value.__name__
        if callable(value) or isinstance(value, classmethod):
            return self._definition(inspect.unwrap(value))
        if hasattr(value, "tolist"):
            return self.describe(value.tolist())
        plain = isinstance(value, int | float | bytes | slice | range | None)
        return repr(value) if plain else type(value).__name__

    def _definition(self, value):
        if not (inspect.isclass(value) or inspect.isfunction(value)):
            return getattr(value, "__name__", type(value).__name__)
        if _folder(value) not in self.folders:
            return value.__name__
        # asv imports each file under a second name, so one definition can be two objects.
        line = value.__code__.co_firstlineno if inspect.isfunction(value) else 0
        if (place := (value.__module__.rpartition(".")[2], value.__qualname__, line)) in self.seen:
            return self._closure(value) if line else ""
        self.seen.add(place)
        return self._class(value) if inspect.isclass(value) else self._function(value)

    def _class(self, owner):
        ours = [vars(base) for base in owner.__mro__ if _folder(base) in self.folders]
        parts = [repr(getattr(owner, "_fields", ""))]
        for name in sorted(self.known & set().union(*ours) - set(getattr(owner, "_fields", ()))):
            for member in (members[name] for members in ours if name in members):
                parts.append(f"{name} = {self.describe(member)}")
                if "super" not in getattr(getattr(member, "__code__", None), "co_names", ()):
                    break
        return "\n".join(parts)

    def _function(self, function):
        code, scope = function.__code__, function.__globals__
        tree = _definitions(code.co_filename)[code.co_firstlineno]
        text, words, names = _summary(tree, _kinds(tree) & self.known)
        self.words |= words
        parts = [text, self._closure(function)]
        for name, member in names:
            if not inspect.ismodule(value := scope.get(name)):
                self.words.add(member)
            elif member and _folder(value) in self.folders:
                value = getattr(value, member, None)
            parts.append(self.describe(value))
        return "\n".join(parts)

    def _closure(self, function):
        named = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        cells = [cell for name, cell in named if name != "__class__" and id(cell) not in self.seen]
        self.seen.update(map(id, cells))
        return self.describe([cell.cell_contents for cell in cells])


@functools.cache
def _summary(tree, kinds):
    """Return a function's text, its strings and attributes, and each global (name, attribute)."""
    nodes = list(ast.walk(tree := _Trim(kinds).visit(copy.deepcopy(tree))))
    tests = {part for node in nodes if _tests_kind(node) for part in ast.walk(node)}
    local = {node.arg for node in nodes if isinstance(node, ast.arg)}
    local |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    words, names = set(), set()
    for node in nodes:
        match node:
            case ast.Name(name) if name not in local:
                names.add((name, ""))
            case ast.Attribute(ast.Name(name), member) if name not in local:
                names.add((name, member))
            case ast.Attribute(attr=word) | ast.Constant(str(word)) if node not in tests:
                words.add(word)
    return ast.unparse(tree), words, sorted(names)


@functools.cache
def _kinds(tree):
    tests = filter(_tests_kind, ast.walk(tree))
    return frozenset(getattr(test.comparators[0], "value", None) for test in tests)


class _Trim(ast.NodeTransformer):
    """Drops docstrings, and each branch under ``kind == "..."`` for a kind that is not in use."""

    def __init__(self, kinds):
        self.kinds = kinds

    def visit_Expr(self, node):
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_If(self, node):
        match self.generic_visit(node).test:
            case ast.Compare(ast.Name("kind"), [ast.Eq()], [ast.Constant(str(kind))]):
                return node if kind in self.kinds else node.orelse
        return node

    visit_IfExp = visit_If


def _tests_kind(node):
    return isinstance(node, ast.Compare) and getattr(node.left, "id", None) == "kind"


@functools.cache
def _definitions(file):
    """Return a file's functions by the line on which each begins, decorators included."""
    nodes = reversed(list(ast.walk(ast.parse(Path(file).read_bytes()))))
    return {
        min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]): node
        for node in nodes
        if isinstance(node, ast.FunctionDef | ast.Lambda)
    }


def _folder(value):
    module = value if inspect.ismodule(value) else sys.modules.get(value.__module__)
    return _folder_of_file(getattr(module, "__file__", None))


@functools.cache
def _folder_of_file(file):
    return file and Path(file).resolve().parent

"""Finds the text of a live function, and makes sure that it is the text that Python compiled."""

from __future__ import annotations
import __future__

import ast
import inspect
import linecache
import warnings
import zlib
from collections.abc import Iterator
from functools import cached_property, lru_cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from adsil.frontend.core.prompts import typed_texts
from adsil.frontend.core.scopes import Scope
from adsil.frontend.core.values import Refusal
from adsil.introspection import is_standard, peek

_LIBRARIES = {"numpy", "scipy", "pandas", "jax", "torch", "matplotlib", "tqdm", "uarray"}
_WRAPPERS = ("UserDict", "UserList", "ChainMap")
_FUTURE_FLAGS = __future__.annotations.compiler_flag
_ENTERED = (ast.FunctionDef, ast.ClassDef, ast.Lambda)


class Place(NamedTuple):
    name: str
    file: str
    line: int
    column: int


class File:
    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.is_ascii = text.isascii()
        self.lines = text.split("\n")
        with warnings.catch_warnings(action="ignore"):
            self.tree = ast.parse(text, name)
        self._compiled: dict[Any, list[CodeType]] = {}

    def column(self, node: Any) -> int:
        """From 1, in characters."""
        if self.is_ascii:
            return int(node.col_offset) + 1
        return len(self.lines[node.lineno - 1].encode()[: node.col_offset].decode()) + 1

    def definitions(self, line: int) -> Iterator[tuple[Any, str]]:
        """The functions that start on a line, each with the name of the class that it is in."""
        pending: list[tuple[Any, str]] = [(self.tree, "")]
        while pending:
            node, owner = pending.pop()
            if isinstance(node, ast.FunctionDef | ast.Lambda) and _first_line(node) == line:
                yield node, owner
            owner = node.name if type(node) is ast.ClassDef else owner
            pending += [(c, owner) for c in ast.iter_child_nodes(node) if _spans(c, line)]

    def made(self, code: CodeType) -> bool:
        """Whether this text compiles to the code: as a module or, in a notebook, piece by piece."""
        piece = tuple(node for node in self.tree.body if _spans(node, code.co_firstlineno))
        for body in (tuple(self.tree.body), piece):
            key = body, code.co_flags & _FUTURE_FLAGS
            if key not in self._compiled:
                with warnings.catch_warnings(action="ignore"):
                    flags = key[1] | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
                    module = ast.Module(list(body), [])
                    whole = compile(module, self.name, "exec", flags, dont_inherit=True)
                self._compiled[key] = list(_nested(whole))
            rivals = (c for c in self._compiled[key] if c.co_firstlineno == code.co_firstlineno)
            if _essence(code) in map(_essence, rivals):
                return True
        return False


def _first_line(node: Any) -> int:
    return int(min([node.lineno, *(d.lineno for d in getattr(node, "decorator_list", ()))]))


def _spans(node: Any, line: int) -> bool:
    if not hasattr(node, "lineno"):
        return True
    start = _first_line(node) if isinstance(node, _ENTERED) else node.lineno
    return bool(start <= line <= node.end_lineno)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _nested(constant)


def _essence(value: Any) -> Any:
    if type(value) is not CodeType:
        return value if type(value) is frozenset else repr(value)
    constants = [_essence(constant) for constant in value.co_consts]
    return value.co_code, value.co_names, value.co_varnames, value.co_freevars, constants


class Source:
    """A function's text. `owner` is the class that it is written in, for private names."""

    def __init__(self, file: File, scope: Scope, owner: str, is_library: bool) -> None:
        self.file = file
        self.scope = scope
        self.owner = owner.lstrip("_")
        self.is_library = is_library
        self._inner: dict[ast.AST, Source] = {}

    @cached_property
    def place(self) -> Place:
        node = self.scope.node
        name = getattr(node, "name", "<lambda>")
        return Place(name, self.file.name, node.lineno, self.file.column(node))

    def inner(self, node: ast.AST) -> Source:
        if node not in self._inner:
            scope = self.scope.inner[node]
            self._inner[node] = Source(self.file, scope, self.owner, self.is_library)
        return self._inner[node]

    def attribute(self, name: str) -> str:
        is_private = self.owner and name.startswith("__") and not name.endswith("__")
        return f"_{self.owner}{name}" if is_private else name


def package_of(thing: Any) -> str:
    if type(thing) is FunctionType:
        module = thing.__globals__.get("__name__")
    else:
        module = thing.__name__ if type(thing) is ModuleType else peek(thing, "__module__")
    return module.partition(".")[0] if isinstance(module, str) else ""


def is_ours(thing: Any) -> bool:
    return package_of(thing) == "adsil"


def is_borrowed(function: FunctionType) -> bool:
    """Whether it is a library's, whose source may be compiled all the same, as library code."""
    return package_of(function) in ("numpy", "scipy")


def is_foreign(thing: Any) -> bool:
    """Whether a function, class or module is a library's, whose source is not for compiling."""
    package = package_of(thing)
    if package == "collections" and _is_mixin(thing):
        return False
    file = thing.__globals__.get("__file__") if type(thing) is FunctionType else None
    return package in _LIBRARIES or is_standard(package, file)


def _is_mixin(thing: Any) -> bool:
    """Of `collections`: whether it is plain Python that users' containers inherit."""
    outermost = str(peek(thing, "__qualname__")).partition(".")[0]
    return peek(thing, "__module__") == "collections.abc" or outermost in _WRAPPERS


_parse = lru_cache(maxsize=1024)(File)
_SOURCES: WeakKeyDictionary[CodeType, dict[int, tuple[str, Source]]] = WeakKeyDictionary()


def source_of(function: FunctionType) -> Source:
    code = function.__code__
    found = _SOURCES.setdefault(code, {})  # equal code objects may come from different files
    if found.get(id(code), ("",))[0] != code.co_filename:
        found[id(code)] = code.co_filename, _find(function)
    return found[id(code)][1]


def lack_of_source(function: FunctionType) -> Refusal | None:
    """For a function that `exec` has made, say."""
    try:
        source_of(function)
    except Refusal as refusal:
        return refusal if refusal.message.endswith("no Python source") else None
    return None


def _find(function: FunctionType) -> Source:
    code, name = function.__code__, function.__qualname__
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise Refusal(f"cannot compile {name}: it is asynchronous")
    file = code.co_filename
    file = function.__globals__.get("__file__", file) if file.startswith("<frozen ") else file
    for _ in range(2):
        text = "".join(linecache.getlines(file, function.__globals__))
        if text and (source := _match(function, file, text)):
            return source
        linecache.checkcache(file)
    is_typed = code.co_filename.startswith("<")
    if is_typed and (source := _find_typed(function)):
        return source
    if is_typed or not text:
        help = "define it in a file or a notebook, or give it a derivative with adsil.custom_vjp"
        raise Refusal(f"cannot compile {name}: it has no Python source", help)
    raise Refusal(
        f"cannot compile {name}: {code.co_filename} has changed since Python read it",
        "reload the module, or start Python again",
    )


def _find_typed(function: FunctionType) -> Source | None:
    """Many texts share a name such as `<stdin>`, so each gets its own for messages to quote."""
    code = function.__code__
    for text in typed_texts(code):
        name = f"{code.co_filename[:-1]} {zlib.crc32(text.encode(errors='replace')):08x}>"
        if code.co_name.strip("<>") in text and (source := _match(function, name, text)):
            linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
            return source
    return None


def _match(function: FunctionType, name: str, text: str) -> Source | None:
    code, ours = function.__code__, is_ours(function)
    try:
        file = _parse(name, _statement_at(text, code.co_firstlineno) if ours else text)
        # pytest rewrites the asserts of the modules that it collects.
        rewritten = any("@pytest_ar" in inner.co_names for inner in _nested(code))
        if not (ours or rewritten or file.made(code)):
            return None
    except (SyntaxError, ValueError):
        return None
    found = [
        (node, owner)
        for node, owner in file.definitions(code.co_firstlineno)
        if getattr(node, "name", "<lambda>") == code.co_name
    ]
    if len(found) > 1:
        found = _lambdas_holding(found, code)
    return (
        Source(file, Scope(found[0][0]), found[0][1], ours or is_borrowed(function))
        if found
        else None
    )


def _statement_at(text: str, line: int) -> str:
    """Of our own source, of which little is used: blank lines, then that line's part of the file.

    The formatter leaves two blank lines around each outermost function or class.
    """
    before = 0
    for part in text.split("\n\n\n"):
        if line <= before + part.count("\n") + 1:
            return "\n" * before + part
        before += part.count("\n") + 3
    return text


def _lambdas_holding(found: list[tuple[Any, str]], code: CodeType) -> list[tuple[Any, str]]:
    """Of several lambdas on a line, the innermost whose body holds all of the code."""
    spans = [p for p in code.co_positions() if None not in p and (p[2], p[3]) != (0, 0)]

    def holds(body: Any) -> bool:
        start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        return bool(spans) and all(start <= (a, c) and (b, d) <= end for a, b, c, d in spans)

    inside = [pair for pair in found if holds(pair[0].body)]
    return sorted(inside, key=lambda pair: -pair[0].col_offset)


def function_behind(target: Any) -> Any:
    """The plain function that a call of `target` leads to first, if there is one."""
    while type(target) is not FunctionType:
        if isinstance(target, partial):
            target = target.func
        elif isinstance(target, MethodType):
            target = target.__func__
        elif "__wrapped__" in peek(target, "__dict__", ()):
            target = target.__wrapped__
        else:
            call = inspect.getattr_static(type(target), "__call__", None)
            return call if type(call) is FunctionType and not is_ours(call) else target
    return target


def place_of(target: Any) -> Place:
    """Where a callable, real or staged, is defined."""
    target = function_behind(target)
    if type(target) is not FunctionType:
        source = peek(target, "source")
        name = peek(target, "__name__", type(target).__name__)
        return source.place if type(source) is Source else Place(name, "<built in>", 1, 1)
    try:
        return source_of(target).place
    except Refusal:
        code = target.__code__
        return Place(code.co_name, code.co_filename, code.co_firstlineno, 1)


def has_source(function: Any) -> bool:
    return type(function) is FunctionType and not is_foreign(function)

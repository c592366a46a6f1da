"""The guards of a plan, and how its source reaches each Python object that it needs."""

from __future__ import annotations

import enum
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property, partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from adsil.frontend.core.opaque import is_immutable, is_opaque
from adsil.frontend.core.registry import ENTRIES
from adsil.frontend.core.sources import is_ours
from adsil.frontend.core.values import NUMPY_TYPES
from adsil.frontend.python.objects.unsupported import name_of
from adsil.introspection import peek
from adsil.runtime import treedefs, trees
from adsil.runtime.fingerprint import fingerprint
from adsil.runtime.plan import contents, contents_fingerprint, published
from adsil.runtime.treedefs import TreeDef

_LITERALS = (str, bytes, int, bool, type(None))
# The classes that every plan can name.
_CLASSES: dict[type, str] = {
    **{
        cls: cls.__name__
        for cls in (tuple, list, dict, set, frozenset, str, bytes, int, float, bool)
    },
    **{cls: f"np.{cls.__name__}" for cls in (np.ndarray, *NUMPY_TYPES.values())},
    FunctionType: "FunctionType",
    type(None): "type(None)",
}
# Objects that are wholly described by these attributes.
_WRAPPERS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    cached_property: ("func",),
    type(cache(id)): ("__wrapped__",),
    partial: ("func", "args", "keywords"),
}


def is_literal(value: object) -> bool:
    """Whether its `repr` gives it back."""
    if type(value) is tuple:
        return all(map(is_literal, value))
    return type(value) in _LITERALS or type(value) is float


def _is_looked_at_each_time(thing: object) -> bool:
    """Whether compiled code takes for granted only its class, and leaves the rest to Python."""
    is_known = callable(thing) or is_immutable(type(thing)) or fingerprint(thing)
    return is_opaque(thing) and not is_known and id(thing) not in ENTRIES


def listed(names: Iterable[str]) -> str:
    """As a tuple."""
    return f"({''.join(f'{name}, ' for name in names)})"


class Script:
    """`lines` run before anything else, and any exception among them is a miss."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.preamble: list[str] = []  # run once, when the plan is loaded
        self.constants: list[object] = []
        self.fingerprints: list[str | None] = []
        # Functions whose code and surroundings are guarded one by one, so that a closure made
        # afresh is as good as the old one.
        self.compiled: set[int] = set()
        self.varying: set[int] = set()  # containers some of whose floats are parameters
        self._has_strays = False  # whether an object was used to which no route is known
        self._loose: list[tuple[Any, str]] = []  # objects that are not guarded by identity alone
        self._count = 0
        self._named: dict[int, tuple[object, str]] = {id(c): (c, n) for c, n in _CLASSES.items()}
        self._reachable: dict[int, tuple[object, str]] = {}  # given a name only when needed
        self._shared: dict[str, str] = {}

    def fresh(self, stem: str = "v") -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def let(self, expression: str) -> str:
        name = self.fresh()
        self.lines.append(f"{name} = {expression}")
        return name

    def once(self, expression: str) -> str:
        if expression not in self._shared:
            self._shared[expression] = self.let(expression)
        return self._shared[expression]

    def unpack(self, expression: str, count: int) -> list[str]:
        names = [self.fresh() for _ in range(count)]
        self.lines.append(f"{listed(names)} = {expression}")
        return names

    def miss_if(self, condition: str) -> None:
        self.lines.append(f"if {condition}: return MISS")

    @contextmanager
    def postponed(self) -> Iterator[Callable[[], None]]:
        """The guards that are written inside take their place when the function given is called."""
        outer = self.lines, self._named
        self.lines, self._named = lines, named = list[str](), dict(self._named)

        def resume() -> None:
            self.lines += lines
            self._named = named | self._named

        try:
            yield resume
        finally:
            self.lines, self._named = outer

    def place(self, thing: object, name: str) -> None:
        self._named.setdefault(id(thing), (thing, name))

    def rename(self, thing: object, name: str) -> None:
        self._named[id(thing)] = thing, name

    def place_of(self, thing: object) -> str | None:
        found = self._named.get(id(thing))
        return found and found[1]

    def is_baked(self, thing: object) -> bool:
        """Whether this is a tuple that one guard covers whole."""
        if type(thing) is not tuple or id(thing) in self.varying:
            return False
        return all(
            self.is_baked(part) if type(part) is tuple else is_literal(part) for part in thing
        )

    def expect_keys(self, name: str, keys: tuple[Any, ...]) -> None:
        if all(type(key) is str for key in keys):
            self.miss_if(f"tuple({name}) != {keys!r}")
        elif is_literal(keys):
            self.expect(self.let(f"tuple({name})"), keys)
        else:
            self.expect_each(self.unpack(name, len(keys)), keys)

    def expect_each(self, names: Sequence[str], things: Sequence[Any]) -> None:
        for name, thing in zip(names, things, strict=True):
            if isinstance(thing, tuple):
                self.expect_each(self.unpack(name, len(thing)), thing)
            self.expect(name, thing)

    def expect_type(self, name: str, cls: type) -> None:
        if known := self.place_of(cls):
            self.miss_if(f"type({name}) is not {known}")
        else:
            self.expect(self.let(f"type({name})"), cls)

    def expect(self, name: str, thing: Any) -> None:
        """Guard that the variable holds `thing`, or something that would compile alike.

        Of an object with parts, this guards only the type: what is read of it is guarded then.
        """
        cls = type(thing)
        if thing is None or cls is bool:
            self.miss_if(f"{name} is not {thing}")
        elif cls in _LITERALS:
            self.miss_if(f"type({name}) is not {cls.__name__} or {name} != {thing!r}")
        elif cls is float:  # equal floats may be one object today and two tomorrow
            self._expect_constant(name, thing)
        elif self.is_baked(thing):
            self._expect_constant(name, thing)
            self.place(thing, name)
        elif known := self.place_of(thing):
            self.miss_if(f"{name} is not {known}")
        else:
            self.place(thing, name)
            self._expect_object(name, thing)

    def _expect_object(self, name: str, thing: Any) -> None:
        cls = type(thing)
        if isinstance(thing, type | FunctionType) or trees.is_node(cls) or is_opaque(thing):
            self._loose.append((thing, name))
        if isinstance(thing, type):
            self._expect_constant(name, thing)
            for number, base in enumerate(thing.__mro__):
                self._reachable.setdefault(id(base), (base, f"{name}.__mro__[{number}]"))
        elif cls in _WRAPPERS:
            self.expect_type(name, cls)
            for attribute in _WRAPPERS[cls]:
                part = getattr(thing, attribute)
                if trees.is_record(type(part)) and (known := self.place_of(part)):
                    self.miss_if(f"{name}.{attribute} is not {known}")
                self._reachable.setdefault(id(part), (part, f"{name}.{attribute}"))
        elif cls is FunctionType and is_ours(thing):  # what it reads is not guarded
            self._expect_constant(name, thing)
        elif cls is FunctionType and (id(thing) in self.compiled or not fingerprint(thing)):
            self.expect_type(name, cls)
            if id(thing) not in self.compiled:
                self.expect(self.let(f"{name}.__code__"), thing.__code__)
        elif trees.is_node(cls) or cls is set or hasattr(cls, "__adsil_call__"):
            self.expect_type(name, cls)
            if isinstance(thing, tuple):
                self.miss_if(f"len({name}) != {len(thing)}")
        elif _is_looked_at_each_time(thing):
            self.expect_type(name, cls)
        else:
            self._expect_constant(name, thing)

    def _constant(self, thing: object, print: str | None) -> int:
        self.constants.append(thing)
        self.fingerprints.append(print)
        return len(self.constants) - 1

    def guard_relations(self) -> None:
        """Equals may stand in for objects, so guard which are different, and which are bases."""
        groups: dict[object, list[str]] = {}
        for thing, name in self._loose:
            if isinstance(thing, type):
                for number, base in enumerate(thing.__mro__[1:], 1):
                    if trees.is_python_class(base) and (known := self.place_of(base)):
                        self.miss_if(f"{name}.__mro__[{number}] is not {known}")
            elif not isinstance(thing, tuple):
                groups.setdefault(peek(thing, "__code__", type(thing)), []).append(name)
        for names in groups.values():
            self.expect_different(names)

    def expect_different(self, names: Sequence[str]) -> None:
        if len(names) == 2:
            self.miss_if(" is ".join(names))
        elif len(names) > 2:
            self.miss_if(f"len(set(map(id, {listed(names)}))) != {len(names)}")

    def final_fingerprints(self) -> list[str | None]:
        """No equal will do for a class if two are equal, or if a stray object may hang from one."""
        classes = {base for c in self.constants if isinstance(c, type) for base in c.__mro__}
        is_strict = self._has_strays or len(set(map(fingerprint, classes))) < len(classes)
        pairs = zip(self.constants, self.fingerprints, strict=True)
        return [None if is_strict and isinstance(c, type) else print for c, print in pairs]

    def _expect_constant(self, name: str, thing: object) -> None:
        number = self._constant(thing, fingerprint(thing))
        self.miss_if(f"{name} is not K{number} and not adopt({number}, {name})")

    def expect_contents(self, name: str, container: Any) -> None:
        items = contents(container)
        number = self._constant(items, contents_fingerprint(items, container))
        self.miss_if(f"not holds({number}, {name})")

    def name_of(self, thing: Any) -> str:
        """An expression for an object that staging has used."""
        if known := self.place_of(thing):
            return known
        if is_literal(thing):
            return repr(thing)
        route = self._reachable.get(id(thing), (None, None))[1] or self._route_to(thing)
        if route is None:
            self._has_strays = True
            return f"K{self._constant(thing, None)}"
        name = self.let(route)
        self.expect(name, thing)
        return name

    def spell(self, treedef: TreeDef, variables: Mapping[int, str] | None = None) -> str:
        """An expression for a definition. `variables` hold some of its objects, by their ids."""
        is_static = True

        def name_of(thing: object) -> str:
            nonlocal is_static
            is_builtin = isinstance(thing, type) and thing in _CLASSES
            if is_builtin or type(thing) in _LITERALS:
                return _CLASSES[thing] if isinstance(thing, type) else repr(thing)
            is_static = False
            return (variables or {}).get(id(thing)) or self.name_of(thing)

        source = treedefs.spell(treedef, name_of)
        if not is_static:
            return source
        self.preamble.append(f"{(name := self.fresh('T'))} = {source}")
        return name

    def _route_to(self, thing: Any) -> str | None:
        cls = type(thing)
        if cls is tuple:
            return listed(map(self.name_of, thing))
        if cls is range or cls is slice:
            bounds = map(self.name_of, (thing.start, thing.stop, thing.step))
            return f"{cls.__name__}{listed(bounds)}"
        if cls is partial and not thing.keywords:
            return f"partial{listed(map(self.name_of, (thing.func, *thing.args)))}"
        if isinstance(thing, enum.Enum) and thing.name in cls.__members__:
            return f"{self.name_of(cls)}[{thing.name!r}]"
        if cls.__module__ == "numpy.dtypes":
            return f"np.dtype({thing.str!r})"
        if owner := peek(thing, "__objclass__", None):
            return f"{self.name_of(owner)}.__dict__[{thing.__name__!r}]"
        if cls is np.ufunc and not hasattr(thing, "__module__"):
            home, name = name_of(thing).rpartition(".")[::2]
        elif is_opaque(thing) and not callable(thing):  # such as the generator of `random`
            home = cls.__module__
            name = next(
                (
                    n
                    for n, v in getattr(sys.modules.get(home), "__dict__", {}).items()
                    if v is thing
                ),
                "?",
            )
        elif isinstance(thing, ModuleType):
            home, name = thing.__name__, ""
        else:
            home, name = peek(thing, "__module__", ""), peek(thing, "__qualname__", "")
        with suppress(AttributeError):
            if home in sys.modules and published(home, name) is thing:
                return f"published({home!r}, {name!r})"
        return None

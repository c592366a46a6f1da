"""Trees of Python values: containers and the user's own objects, with numbers at the leaves."""

from __future__ import annotations

import enum
import inspect
import re
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

import numpy as np

from adsil.introspection import (
    CONTENTS,
    container_base,
    is_standard,
    own_annotations,
    peek,
    plain_contents,
)
from adsil.introspection import is_python_class as is_python_class
from adsil.ndarrays import is_complex, unsupported

MAX_DEPTH = 100
DICTS = (dict, OrderedDict, defaultdict)
_NAMESPACES = {("types", "SimpleNamespace"), ("argparse", "Namespace")}
_LIBRARIES = ("numpy", "scipy", "pandas")
_FACTORIES = ("types", "abc")  # which a class that is made for the user may give as its module


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def is_record(cls: type) -> bool:
    """Whether an instance is nothing but its fields, and those are the user's data."""
    if (cls.__module__, cls.__name__) in _NAMESPACES:
        return True
    if not is_python_class(cls):
        return False
    if issubclass(cls, enum.Enum) or hasattr(cls, "__adsil_call__") or cls is object:
        return False
    home = cls.__module__
    if home.partition(".")[0] in _LIBRARIES or (home not in _FACTORIES and is_standard(home)):
        return False
    if container_base(cls) in (list, dict, OrderedDict):
        return True
    return all(is_python_class(base) or base is SimpleNamespace for base in cls.__mro__[:-1])


def is_node(cls: type) -> bool:
    return cls is tuple or cls is list or cls in DICTS or is_named_tuple(cls) or is_record(cls)


def is_mutable(cls: type) -> bool:
    """Of a node's class: whether it matters that two paths lead to one instance."""
    frozen = getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
    return not (issubclass(cls, tuple) or frozen)


def slot_names(cls: type) -> list[str]:
    bases = [base for base in reversed(cls.__mro__) if is_python_class(base)]
    members = (item for base in bases for item in vars(base).items())
    return [name for name, member in members if type(member) is MemberDescriptorType]


def parts(node: Any) -> Mapping[Any, Any]:
    """The children of a node, by index, key or field name."""
    is_subclass = container_base(type(node)) is not None
    if isinstance(node, dict) and not is_subclass:
        return node
    if isinstance(node, tuple | list) and not is_subclass:
        return dict(enumerate(node))
    found = {CONTENTS: plain_contents(node)} if is_subclass else {}
    if peek(node, "__dict__") is node:  # its items are its attributes
        return {**found, "__dict__": CONTENTS}
    for name in slot_names(type(node)):
        with suppress(AttributeError):
            found[name] = object.__getattribute__(node, name)
    return {**found, **peek(node, "__dict__", {})}


def reachable(tree: Any) -> list[Any]:
    """The tree and all within it, once for each parent that holds it."""
    found, seen = [tree], set()
    for thing in found:
        if id(thing) not in seen and is_node(type(thing)):
            seen.add(id(thing))
            found += parts(thing).values()
    return found


def empty(cls: Any) -> Any:
    """A node with nothing in it yet. No code of the user's runs."""
    if cls is list or cls in DICTS:
        return cls()
    base: Any = (
        SimpleNamespace if issubclass(cls, SimpleNamespace) else container_base(cls) or object
    )
    return base.__new__(cls)


def fill(node: Any, children: Mapping[Any, Any]) -> Any:
    """Give a list, a dict or an object these children and no others."""
    base: Any = container_base(type(node))
    if base is not None:
        children = dict(children)
        base.clear(node)
        for key, child in parts(children.pop(CONTENTS)).items():
            list.append(node, child) if base is list else base.__setitem__(node, key, child)
    if base is not None and "__dict__" in children:
        object.__setattr__(node, "__dict__", node)
    elif base is None and isinstance(node, list):
        node[:] = children.values()
    elif base is None and isinstance(node, dict):
        node.clear()
        node.update(children)
    else:
        slots = slot_names(type(node))
        for name in slots:
            if name in children:
                object.__setattr__(node, name, children[name])
            else:
                with suppress(AttributeError):
                    object.__delattr__(node, name)
        if peek(node, "__dict__") is not None:
            fill(vars(node), {key: child for key, child in children.items() if key not in slots})
    return node


def with_factory(node: Any, factory: Any) -> Any:
    node.default_factory = factory
    return node


def make(cls: Any, children: Mapping[Any, Any]) -> Any:
    if issubclass(cls, tuple):
        return tuple.__new__(cls, children.values())
    return cls(children.values()) if cls in (set, frozenset) else fill(empty(cls), children)


def argument_names(function: Any, count: int) -> list[str]:
    """What the user calls a function's first arguments."""
    names: list[str] = []
    with suppress(Exception):  # `signature` asks for attributes, and the user's object may raise
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                names += [f"{name}[{n}]" for n in range(count)]
            elif parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
                names.append(name)
    return [*names, *(f"args[{n}]" for n in range(len(names), count))][:count]


def child_path(path: str, cls: type, key: Any) -> str:
    if is_named_tuple(cls):
        return f"{path}.{cls._fields[key]}"  # type: ignore[attr-defined]
    if container_base(cls):
        return path if key == CONTENTS else f"{path}.{key}"
    return f"{path}[{key!r}]" if issubclass(cls, tuple | list | dict) else f"{path}.{key}"


def counts_ints(cls: type, key: Any, inherited: bool) -> bool:
    """Whether an int in this child counts as a float, as in a field annotated `float`."""
    if cls is tuple or cls is list or cls in DICTS:
        return inherited
    name = cls._fields[key] if is_named_tuple(cls) else key  # type: ignore[attr-defined]
    for base in cls.__mro__:
        if name in (hints := own_annotations(base)):
            words = re.findall(r"\w+", str(hints[name]))
            return ("float" in words or "float64" in words) and "int" not in words
    return False


def is_float(leaf: Any, ints: bool) -> bool:
    """Whether a leaf has a derivative."""
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype.kind in ("fciu" if ints else "fc")
    return isinstance(leaf, float | complex) or (ints and type(leaf) is int)


def map_floats(function: Callable[[Any], Any], tree: Any, keep: bool, share: bool = True) -> Any:
    """A copy with `function` applied to each float leaf. Other leaves are kept, or become None.

    With `share`, an object that two paths lead to is copied once.
    """
    copies: dict[int, Any] = {}

    def visit(node: Any, ints: bool, depth: int) -> Any:
        cls = type(node)
        if not is_node(cls):
            return function(node) if is_float(node, ints) else node if keep else None
        if id(node) in copies:
            return copies[id(node)]
        if depth > MAX_DEPTH:
            raise ValueError(f"this value is nested more than {MAX_DEPTH} deep")
        copy = None if issubclass(cls, tuple) else empty(cls)
        if share and is_mutable(cls):
            copies[id(node)] = copy
        children = {
            key: visit(child, counts_ints(cls, key, ints and depth > 0), depth + 1)
            for key, child in parts(node).items()
        }
        return make(cls, children) if copy is None else fill(copy, children)

    return visit(tree, True, 0)


def matching_floats(
    like: Any, given: Any, path: str, none_is_zero: bool
) -> Iterator[np.ndarray[Any, Any]]:
    """The entries of `given` at the float leaves of `like`, whose structure it must have.

    A complex leaf gives its two parts.
    """
    cls = type(like)
    if given is None and none_is_zero:
        given = map_floats(np.zeros_like, like, keep=True)
    if is_node(cls):
        wanted = parts(like)
        found = parts(given) if is_node(type(given)) else None
        if found is None or found.keys() != wanted.keys():
            raise TypeError(mismatch(path, describe(type(given), found), describe(cls, wanted)))
        for key, child in wanted.items():
            yield from matching_floats(child, found[key], child_path(path, cls, key), none_is_zero)
    elif is_float(like, False):
        parts_given = (part for part in reachable(given) if not is_complex(part))
        for what in filter(None, map(unsupported, parts_given)):
            raise TypeError(mismatch(path, what, describe(cls, None)))
        array = np.asarray(given if is_float(given, True) or type(given) is list else None)
        if array.dtype.kind not in ("fciu" if is_complex(like) else "fiu"):
            raise TypeError(mismatch(path, describe(type(given), None), describe(cls, None)))
        if array.shape != np.shape(like):
            raise ValueError(mismatch(path, f"of shape {array.shape}", str(np.shape(like))))
        yield from (array.real, array.imag) if is_complex(like) else (array,)


def describe(cls: type, keys: Mapping[Any, Any] | None) -> str:
    if cls is type(None):
        return "None"
    if keys is None:
        return "an array" if cls is np.ndarray else f"of type {cls.__name__}"
    if issubclass(cls, tuple) or cls is list:
        return f"a {cls.__name__} of {len(keys)}"
    return f"a {cls.__name__} with {', '.join(map(repr, keys)) or 'nothing in it'}"


def mismatch(path: str, found: str, wanted: str) -> str:
    return f"{path} is {found}, but should be {wanted}"

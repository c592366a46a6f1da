"""Names for code and classes that mean the same in every process.

Compiled code guards the objects that it was made from by identity. When that fails, as it does
in a new process or after a notebook cell has run again, an equal fingerprint serves instead.
"""

from __future__ import annotations

import enum
import hashlib
import re
import sys
from collections import namedtuple
from types import CodeType, ModuleType

import numpy as np

from adsil.introspection import is_python_class, is_standard, own_annotations, peek

_PLAIN = (str, bytes, int, float, complex, bool, type(None), type(...), range)
_SHOWN_WHOLE = ("pathlib", "datetime", "decimal", "fractions")  # by their repr
_TUPLE_FIELD = type(vars(namedtuple("Example", "field"))["field"])


def fingerprint(thing: object) -> str | None:
    """What tells `thing` from others, or None if only its identity does."""
    text = _describe(thing)
    return text and hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]


def _describe(thing: object) -> str | None:
    if type(thing) in _PLAIN:
        return f"{type(thing).__name__} {thing!r}"
    if type(thing) is tuple or type(thing) is frozenset:
        parts = [_describe(part) for part in thing]
        if None in parts:
            return None
        return repr(parts if type(thing) is tuple else ("set", sorted(map(str, parts))))
    if isinstance(thing, CodeType):
        return _describe_code(thing)
    if isinstance(thing, ModuleType):
        return f"module {thing.__name__}"
    if isinstance(thing, type):
        return repr([_describe_class(base) for base in thing.__mro__])
    if isinstance(thing, enum.Enum):
        value = _describe(thing.value)
        return value and f"member {_describe(type(thing))} {thing.name} {value}"
    if type(thing) is re.Pattern:
        return f"pattern {thing.pattern!r} {thing.flags}"
    if type(thing) is slice:
        bounds = _describe((thing.start, thing.stop, thing.step))
        return bounds and f"slice {bounds}"
    home = type(thing).__module__
    is_shown = home.partition(".")[0] in _SHOWN_WHOLE and is_standard(home)
    is_struct = hasattr(type(thing), "n_sequence_fields")  # such as sys.version_info
    if is_shown or is_struct or home == "numpy.dtypes" or type(thing) is _TUPLE_FIELD:
        return repr(thing)
    if isinstance(thing, np.number | np.bool_):
        return f"{type(thing).__name__} {thing.tobytes().hex()}"
    return _published_name(thing)


def _describe_code(code: CodeType) -> str:
    where = code.co_filename, code.co_qualname, code.co_firstlineno, code.co_linetable
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    calling = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    body = code.co_code, code.co_exceptiontable, [_describe(value) for value in code.co_consts]
    return repr((where, names, calling, body))


def _describe_class(cls: type) -> object:
    """What shapes an instance. Methods and class attributes are guarded as they are read."""
    own = vars(cls) if is_python_class(cls) else {}
    fields: list[object] = [
        (f.name, f.init, f.kw_only, f.compare, _describe(f.default), _describe(f.default_factory))
        for f in own.get("__dataclass_fields__", {}).values()
    ]
    hints = own_annotations(cls) if own else {}
    annotations = [(name, str(hint)) for name, hint in hints.items()]
    members = [(name, _describe(m.value)) for name, m in own.get("_member_map_", {}).items()]
    fields += [(name, _describe(value)) for name, value in own.get("_field_defaults", {}).items()]
    layout = own.get("_fields"), own.get("__dataclass_params__"), fields, annotations, members
    return cls.__module__, cls.__qualname__, layout


def _published_name(thing: object) -> str | None:
    """The name of an object such as `math.sin` or `np.add.reduce`, if that leads back to it."""
    name = peek(thing, "__name__")
    if not isinstance(name, str):
        return None
    owner = peek(thing, "__self__", peek(thing, "__objclass__"))
    if owner is None:  # some ufuncs do not say where they are from
        unnamed = "numpy" if hasattr(np, name) else "scipy.special"
        owner = sys.modules.get(peek(thing, "__module__") or unnamed)
    home = None if owner is None else _describe(owner)
    found = getattr(owner, name, None)
    same = found is thing or (type(found) is type(thing) and found == thing)
    return f"{home}.{name}" if home and same else None

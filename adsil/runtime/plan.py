"""One compiled specialisation, as Python source that checks a call, makes it and builds the result.

The source defines `call(root, args, kwargs)`, which gives `MISS` for a call that it was not made
for, and `link`, which connects the machine code's entries. If that needs nothing from the call, the
first is `native`. `adsil.api.boundary` writes the source; it may use the names in `_PRELUDE`.
"""

from __future__ import annotations

import importlib
import math
import operator
import sys
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial, reduce
from threading import get_ident
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from adsil import overloads
from adsil.ndarrays import stride_order
from adsil.runtime import (
    assembly,
    bindings,
    call_state,
    claims,
    merging,
    traps,
    treedefs,
    trees,
    widening,
)
from adsil.runtime.columns import Columns
from adsil.runtime.fingerprint import fingerprint
from adsil.runtime.identities import Given
from adsil.runtime.undo import Undo
from adsil.runtime.variants import (
    ANY_ROWS,
    LARGE_INTS,
    MISS,
    OUTDATED,
    Outdated,
    Retry,
)

_UNSEEN = object()
_ATOMS = (int, float, str, bytes, type(None), np.number, np.bool_)


Call = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]
Hosts = Mapping[str, Callable[..., Any]]
# Makes a function of the module callable on flat arguments. It takes the function's name, the
# hosts, the class of each scalar argument, and the positions of results that are NumPy scalars.
Connect = Callable[[str, Hosts, Sequence[type | None], Collection[int]], Callable[..., Any]]


class Plan(NamedTuple):
    source: str
    fingerprints: list[str | None]  # of the constants K0, K1, ...; None if only identity will do
    is_final: bool = True  # no host will raise `Outdated` for good
    has_state: bool = False  # a host may raise that, so effects must be noted

    @classmethod
    def direct(cls, name: str) -> Plan:
        """A plan with no guards, which passes its arguments as they are to the function `name`.

        Its one constant is the mapping of hosts.
        """
        link = f"link = lambda: [connect({name!r}, K0, (), ())]"
        return cls(f"{link}\ncall = lambda root, args, kwargs: native(*args)", [None])

    @property
    def is_portable(self) -> bool:
        """Whether another process can use it."""
        return self.is_final and None not in self.fingerprints

    def bind(self, connect: Connect, constants: Sequence[object] = ()) -> Call:
        """Nothing is connected until a call passes the checks. Constants are found on the way."""
        names: dict[str, Any] = dict(_PRELUDE, connect=connect)
        known = constants or [_UNSEEN] * len(self.fingerprints)
        names.update((f"K{number}", constant) for number, constant in enumerate(known))
        rejected: dict[int, object] = {}

        def adopt(number: int, found: object) -> bool:
            wanted = self.fingerprints[number]
            if wanted is None or rejected.get(number, _UNSEEN) is found:
                return False
            if fingerprint(found) != wanted:
                rejected[number] = found
                return False
            names[f"K{number}"] = found
            return True

        def holds(number: int, container: Any) -> bool:
            """Whether a list, dict or set has the contents that were baked in."""
            items, before = contents(container), names[f"K{number}"]
            same = before is not _UNSEEN and len(before) == len(items)
            if same and all(map(operator.is_, before, items)):
                return True
            wanted = self.fingerprints[number]
            if wanted is None or contents_fingerprint(items, container) != wanted:
                return False
            names[f"K{number}"] = items
            return True

        def first_call(*flat: Any) -> Any:
            names["native"] = names["link"]()[0]
            return names["native"](*flat)

        names.update(adopt=adopt, holds=holds, native=first_call)
        exec(compile(self.source, "<adsil>", "exec"), names)
        call: Call = names["call"]
        return partial(_with_state, call) if self.has_state else call


def _with_state(call: Call, *arguments: Any) -> Any:
    result, state = call_state.run_with_state(call, *arguments)
    for kept in state.kept if type(result) is not Retry else ():
        kept.require_unchanged()
    if type(result) is not Retry or result is MISS:
        return result
    retry = Retry(
        *result.needs, delivered=max(result.delivered, state.delivered), state=state, why=result.why
    )
    state.rewind()
    return retry


def contents(container: Any) -> tuple[Any, ...]:
    return (*container, *container.values()) if isinstance(container, Mapping) else tuple(container)


def contents_fingerprint(items: tuple[Any, ...], container: Any) -> str | None:
    """Of the keys, numbers and strings. Other items have guards of their own."""
    keys = 0 if isinstance(container, list | tuple) else len(container)
    values = [item if isinstance(item, _ATOMS) else ... for item in items[keys:]]
    return fingerprint((items[:keys], tuple(values)))


def remembering(link: Callable[..., Any]) -> Callable[..., Any]:
    """`link`, called again only when its arguments are other objects than last time."""
    last: tuple[tuple[object, ...], Any] | None = None

    def linked(*objects: object) -> Any:
        nonlocal last
        known = last
        if known is None or not all(map(operator.is_, known[0], objects)):
            known = last = objects, link(*objects)
        return known[1]

    return linked


def published(module: str, name: str) -> Any:
    """An object by where it is defined. Only our own modules are imported for the purpose."""
    home = importlib.import_module(module) if module.startswith("adsil.") else sys.modules[module]
    return reduce(getattr, name.split("."), home) if name else home


def is_missing(module: str) -> bool:
    return sys.modules.get(module) is None and _cannot_import(module, len(sys.path))


@cache
def _cannot_import(module: str, paths: int) -> bool:
    try:
        importlib.import_module(module)
    except ImportError:
        return True
    return False


def lazily(make: Callable[[], Callable[..., Any]]) -> Callable[..., Any]:
    """A host that is made when it is first called, since that may load the compiler."""
    made = cache(make)
    return lambda *arguments: made()(*arguments)


_PRELUDE: dict[str, Any] = {
    "MISS": MISS,
    "np": np,
    "inf": math.inf,
    "nan": math.nan,
    "FunctionType": FunctionType,
    "partial": partial,
    "Columns": Columns,
    "Undo": Undo,
    "Outdated": Outdated,
    "OUTDATED": OUTDATED,
    "OVERFLOWED": Retry(LARGE_INTS),
    "OTHER_ROWS": Retry(ANY_ROWS),
    "treedefs": treedefs,
    "assemble": assembly.assemble,
    "lazily": lazily,
    "overloads": overloads,
    "held": call_state.held,
    "state": call_state.current.get,
    "contents": contents,
    "trapped": traps.trapped,
    "numpy_settings": traps.settings,
    "warnings": warnings,
    "claims": claims,
    "get_ident": get_ident,
    "is_missing": is_missing,
    "empty": trees.empty,
    "fill": trees.fill,
    "merge": merging.merge,
    "merge_end": merging.merge_end,
    "merge_variable": merging.merge_variable,
    "merge_array": merging.merge_array,
    "require_merged": merging.require_merged,
    "bound": bindings.bound,
    "parts": trees.parts,
    "number": assembly.number,
    "classed": assembly.classed,
    "published": published,
    "remembering": remembering,
    "is_wide": widening.is_wide,
    "joined": widening.joined,
    "Given": Given,
    "widen": widening.widen,
    "overlapping": widening.overlapping,
    "overlaps_itself": widening.overlaps_itself,
    "stride_order": stride_order,
    "require_apart": widening.require_apart,
}

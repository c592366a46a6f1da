"""`adsil.explain`. Like the other public functions, it loads the compiler only when it must."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import ParamSpec

from adsil.api.derivatives import Argnums, positions
from adsil.api.stagers import Stager
from adsil.api.transform import Transform
from adsil.debug.explain.fault import Fault, find_fault
from adsil.passes.instrument.blame.columns import Place, Site

P = ParamSpec("P")


def explain(
    f: Callable[P, object], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[P, Fault | None]:
    """A function that says where `grad(f, argnums)` stops being finite, or gives None.

    Print the fault for a report. `f` runs once, compiled, with its usual effects.
    """
    stager = Stager("adsil.debug.explain.staging", "explain")
    logged = Transform(stager, f, argnums=positions(argnums), has_aux=bool(has_aux))

    @wraps(f, updated=())
    def explained(*args: P.args, **kwargs: P.kwargs) -> Fault | None:
        description, table, *gradients = logged(*args, **kwargs)
        sites, paths, start = _decode(description)
        return find_fault(table, sites, zip(paths, gradients, strict=True), start)

    return explained


@lru_cache(16)
def _decode(description: str) -> tuple[list[Site], list[str], Place]:
    sites, paths, start = json.loads(description)
    return [Site.from_json(*site) for site in sites], paths, Place(*start)

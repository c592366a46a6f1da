"""`adsil.explain`. Like the other public functions, it loads the compiler only when it must."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from functools import lru_cache, wraps
from typing import Any, ParamSpec

import numpy as np

from adsil.api.derivatives import Argnums, grad, positions
from adsil.api.sparse import SparseDerivative
from adsil.api.stagers import Stager
from adsil.api.transform import Transform
from adsil.debug.explain.entry_state import Snapshot
from adsil.debug.explain.fault import Fault
from adsil.debug.explain.search import find_fault
from adsil.passes.instrument.blame.columns import Place, Probe, Site
from adsil.runtime import trees
from adsil.runtime.journal import Journal

P = ParamSpec("P")

_STAGING = "adsil.debug.explain.staging"


def explain(
    f: Callable[P, object], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[P, Fault | None]:
    """A function that says where `grad(f, argnums)` stops being finite, or gives None.

    If `f` gives an array or a tree, it is about the Jacobian. Print the fault for a report.
    The effects of `f` happen once.
    """
    if isinstance(f, SparseDerivative):
        argnums, f = f.argnums, grad(f.function, f.argnums) if f.second_order else f.function
    options = {"argnums": positions(argnums), "has_aux": bool(has_aux)}
    survey, summed, logged = (
        Transform(Stager(_STAGING, name), f, **options) for name in ("survey", "summed", "logged")
    )
    gradient = grad(f, argnums, has_aux)

    @wraps(f, updated=())
    def explained(*args: P.args, **kwargs: P.kwargs) -> Fault | None:
        is_scalar, *written = survey(*args, **kwargs)
        entry, journal = Snapshot((args, kwargs), written), Journal()
        with journal.recording():
            found = (gradient if is_scalar else summed)(*args, **kwargs)
        found = found[0] if has_aux else found
        names = trees.argument_names(survey.innermost, len(args))
        wanted = options["argnums"]
        pairs = zip(wanted, found, strict=True) if isinstance(wanted, tuple) else [(wanted, found)]
        if not (affected := tuple(path for n, part in pairs for path in spoilt(names[n], part))):
            return None

        def run(probe: Probe) -> tuple[list[Site], Place, Any, list[Any]]:
            with entry.restored(), journal.replaying():
                description, table, *gradients = logged(*args, **kwargs, adsil_probe=tuple(probe))
            return *_decode(description), table, gradients

        return find_fault(run, affected)

    return explained


def derivatives_in(path: str, gradient: Any) -> Iterator[tuple[str, Any]]:
    """Each number and array of a gradient, with its path."""
    if trees.is_node(type(gradient)):
        for key, part in trees.parts(gradient).items():
            yield from derivatives_in(trees.child_path(path, type(gradient), key), part)
    elif gradient is not None:
        yield path, gradient


def spoilt(path: str, gradient: Any) -> list[str]:
    """The paths of the parts of a gradient that are not finite."""
    return [name for name, leaf in derivatives_in(path, gradient) if not np.isfinite(leaf).all()]


@lru_cache(16)
def _decode(description: str) -> tuple[list[Site], Place]:
    sites, start = json.loads(description)
    return [Site.from_json(*site) for site in sites], Place(*start)

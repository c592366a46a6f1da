"""`adsil.report`."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

from adsil.api.derivatives import Argnums, positions, value_and_grad
from adsil.api.extraction import extract
from adsil.api.staging.regions import name_of
from adsil.api.staging.transforms import innermost
from adsil.debug.explain.diagnosis import Diagnosis
from adsil.debug.report.page import Report
from adsil.runtime.trees import argument_names

P = ParamSpec("P")


def report(f: Callable[P, object], argnums: Argnums = 0) -> Callable[P, Report]:
    """A function that gives the page about `grad(f, argnums)` at its arguments.

    The page shows itself in a notebook, and `save(path)` writes it. The effects of `f` happen once.
    """
    wanted = positions(argnums)
    chosen = wanted if isinstance(wanted, tuple) else (wanted,)
    gradient = value_and_grad(f, chosen)

    @wraps(f, updated=())
    def reported(*args: P.args, **kwargs: P.kwargs) -> Report:
        def differentiate() -> tuple[Any, dict[str, Any]]:
            value, gradients = gradient(*args, **kwargs)
            names = argument_names(innermost(f), len(args))
            return value, {names[n]: g for n, g in zip(chosen, gradients, strict=True)}

        return Report(name_of(f), Diagnosis(extract(f, args, kwargs, chosen), differentiate))

    return reported

"""`scipy.optimize.elementwise`: a root or a minimum for each entry of an array."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from scipy import optimize

from adsil.api.derivatives import jvp
from adsil.frontend.core.registry import replaces
from adsil.frontend.library.primitives import Array
from adsil.solvers.implicit import follow_root, graft, refused
from adsil.solvers.in_scipy import gives, in_scipy
from adsil.solvers.models import close, order, tangent
from adsil.solvers.results import Result, RichResult, vector
from adsil.solvers.roots import EXAMPLE, VECTOR, with_rest

elementwise = sys.modules["scipy.optimize.elementwise"]


@gives(VECTOR, VECTOR, np.ones(2, bool), EXAMPLE)
def _run(name: str, f: Any, init: Any, shape: Any, **options: Any) -> tuple[Any, ...]:
    latest = vector(np.broadcast_to(init[0], shape))

    def some(x: Array, places: Array) -> Array:
        """SciPy leaves out the entries that have converged."""
        places = places.astype(int)
        latest[places] = x
        return f(latest)[places]

    places = np.arange(len(latest)).reshape(shape)
    found = getattr(elementwise, name)(some, init, args=(places,), **options)
    success = np.ravel(found.success).copy()
    return vector(found.x), vector(found.f_x), success, optimize.OptimizeResult(found)


def _solve(name: str, f: Any, init: Any, args: Any, options: dict[str, Any]) -> Result:
    given = args if isinstance(args, (tuple, list)) else (args,)
    shape = np.broadcast_shapes(*[np.shape(part) for part in (*init, *given)])
    start, is_minimum = np.zeros(shape).reshape(-1), name == "find_minimum"
    model = close(lambda x: vector(f(x.reshape(shape), *given)), start, deeper=int(is_minimum))
    x, value, success, rest = in_scipy(_run, name, model, init, shape, **options)
    x = x.reshape(start.shape)
    if order() and is_minimum and tangent(model, 0) is None:
        x = refused(model, x)
    elif order() and is_minimum:
        slope = close(lambda x: jvp(model, (x,), (np.ones(len(x)),))[1], x)
        x = follow_root(slope, x, bool(np.all(success)))
    else:
        x = follow_root(model, x, bool(np.all(success)))
    value = graft(value, model(x)) if order() else value
    fields = {"x": x, "f_x": value, "success": success}
    return RichResult(
        with_rest(rest, x), **{key: a.reshape(shape)[()] for key, a in fields.items()}
    )


@replaces(elementwise.find_root)
def find_root(f: Any, init: Any, /, *, args: Any = (), **options: Any) -> Result:
    return _solve("find_root", f, init, args, options)


@replaces(elementwise.find_minimum)
def find_minimum(f: Any, init: Any, /, *, args: Any = (), **options: Any) -> Result:
    return _solve("find_minimum", f, init, args, options)

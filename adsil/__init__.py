"""A differentiating compiler whose derivatives you can debug."""

import atexit
import importlib
import os
from typing import TYPE_CHECKING, Any

from adsil._version import __version__ as __version__
from adsil.runtime.devices import exits as _exits

atexit.register(_exits.abort_if_failed)
_exits.watch_exit()

# In a checkout, passes/ and tools/ lie beside this folder; a wheel has them inside it.
if not os.path.isdir(os.path.join(__path__[0], "passes")):
    __path__.append(os.path.dirname(__path__[0]))

# Each public name is imported when it is first used, so that the commands start quickly.
_HOMES = {
    "adsil.ir.errors": ["CompileError", "DerivativeError"],
    "adsil.api.derivatives": ["jit", "grad", "value_and_grad", "vjp", "jvp", "stop_gradient"],
    "adsil.api.jacobians": ["jacfwd", "jacrev", "hessian"],
    "adsil.api.sparse": ["sparse_jacobian", "sparse_hessian"],
    "adsil.api.ravelling": ["ravel_pytree", "std_basis"],
    "adsil.api.custom": ["custom_vjp", "custom_jvp"],
    "adsil.overloads": ["overload"],
    "adsil.api.collection": ["collect"],
    "adsil.api.mapping": [
        *("vmap", "pmap", "axis_names", "axis_index", "private_axis"),
        *("psum", "pmean", "pmax", "pmin", "all_gather"),
    ],
    "adsil.api.taps": ["id_tap", "id_print", "barrier_wait", "TapLog"],
    "adsil.debug.explain.functions": ["explain"],
    "adsil.debug.check.functions": ["check_grads"],
    "adsil.debug.report.functions": ["report"],
}
__all__ = [name for names in _HOMES.values() for name in names]

if TYPE_CHECKING:
    from adsil.api.collection import collect as collect
    from adsil.api.custom import custom_jvp as custom_jvp
    from adsil.api.custom import custom_vjp as custom_vjp
    from adsil.api.derivatives import grad as grad
    from adsil.api.derivatives import jit as jit
    from adsil.api.derivatives import jvp as jvp
    from adsil.api.derivatives import stop_gradient as stop_gradient
    from adsil.api.derivatives import value_and_grad as value_and_grad
    from adsil.api.derivatives import vjp as vjp
    from adsil.api.jacobians import hessian as hessian
    from adsil.api.jacobians import jacfwd as jacfwd
    from adsil.api.jacobians import jacrev as jacrev
    from adsil.api.mapping import all_gather as all_gather
    from adsil.api.mapping import axis_index as axis_index
    from adsil.api.mapping import axis_names as axis_names
    from adsil.api.mapping import pmap as pmap
    from adsil.api.mapping import pmax as pmax
    from adsil.api.mapping import pmean as pmean
    from adsil.api.mapping import pmin as pmin
    from adsil.api.mapping import private_axis as private_axis
    from adsil.api.mapping import psum as psum
    from adsil.api.mapping import vmap as vmap
    from adsil.api.ravelling import ravel_pytree as ravel_pytree
    from adsil.api.ravelling import std_basis as std_basis
    from adsil.api.sparse import sparse_hessian as sparse_hessian
    from adsil.api.sparse import sparse_jacobian as sparse_jacobian
    from adsil.api.taps import TapLog as TapLog
    from adsil.api.taps import barrier_wait as barrier_wait
    from adsil.api.taps import id_print as id_print
    from adsil.api.taps import id_tap as id_tap
    from adsil.debug.check.functions import check_grads as check_grads
    from adsil.debug.explain.functions import explain as explain
    from adsil.debug.report.functions import report as report
    from adsil.ir.errors import CompileError as CompileError
    from adsil.ir.errors import DerivativeError as DerivativeError
    from adsil.overloads import overload as overload


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return globals().setdefault(name, getattr(importlib.import_module(home), name))
    raise AttributeError(f"module 'adsil' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

"""A differentiating compiler whose derivatives you can debug."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from adsil._version import __version__ as __version__

# In a checkout, passes/ and tools/ lie beside this folder; a wheel has them inside it.
if not os.path.isdir(os.path.join(__path__[0], "passes")):
    __path__.append(os.path.dirname(__path__[0]))

# Each public name is imported when it is first used, so that the commands start quickly.
_HOMES = {
    "adsil.ir.errors": ["CompileError"],
    "adsil.api.derivatives": ["jit", "grad", "value_and_grad", "vjp", "jvp", "stop_gradient"],
    "adsil.api.jacobians": ["jacfwd", "jacrev", "hessian"],
    "adsil.api.ravelling": ["ravel_pytree", "std_basis"],
    "adsil.api.custom": ["custom_vjp"],
}
__all__ = [name for names in _HOMES.values() for name in names]

if TYPE_CHECKING:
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
    from adsil.api.ravelling import ravel_pytree as ravel_pytree
    from adsil.api.ravelling import std_basis as std_basis
    from adsil.ir.errors import CompileError as CompileError


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return globals().setdefault(name, getattr(importlib.import_module(home), name))
    raise AttributeError(f"module 'adsil' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

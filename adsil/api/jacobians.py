"""Whole Jacobians and Hessians.

Each has the structure of the result, and in place of each float leaf the structure of the
argument. A block there has the result leaf's axes, then the argument leaf's.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ParamSpec

from adsil.api.derivatives import Argnums, options_of
from adsil.api.jax_keywords import takes_jax_keywords
from adsil.api.stagers import Stager
from adsil.api.transform import Transform, makes_transform

P = ParamSpec("P")

_STAGING = "adsil.api.staging.jacobians"


@takes_jax_keywords
@makes_transform
def jacfwd(
    f: Callable[P, Any], argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[P, Any]:
    """The Jacobian of `f` in forward mode, whose cost grows with the number of inputs."""
    return Transform(Stager(_STAGING, "jacfwd"), f, **options_of(argnums, has_aux, holomorphic))


@takes_jax_keywords
@makes_transform
def jacrev(
    f: Callable[P, Any], argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[P, Any]:
    """The Jacobian of `f` in reverse mode, whose cost grows with the number of outputs."""
    return Transform(Stager(_STAGING, "jacrev"), f, **options_of(argnums, has_aux, holomorphic))


@takes_jax_keywords
@makes_transform
def hessian(
    f: Callable[P, Any], argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[P, Any]:
    """The Jacobian of the Jacobian of `f`."""
    return Transform(Stager(_STAGING, "hessian"), f, **options_of(argnums, has_aux, holomorphic))

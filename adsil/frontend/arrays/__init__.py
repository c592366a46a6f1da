"""NumPy's ndarray in the partial evaluator.

While a function is staged, `array.Array` stands for an ndarray, `sizes` tracks shapes, and `build`
records each whole-array operation as one of the `kernels`. NumPy's functions are built on those:
`conversion`, `creation`, `ufuncs` (with `rules`), `indexing`, `reshaping`, `reductions`, `products`
and `methods`. The library adds the rest in the subset, with a few `primitives`.

When the function is complete, `fusion` chooses which arrays need memory, and `expansion` writes
the loops.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

# First, since it imports those that its operators need.
from adsil.frontend.arrays.array import Array

# isort: split
from adsil.frontend.arrays import conversion, creation, methods  # noqa: F401
from adsil.frontend.arrays.fusion.expansion import expand
from adsil.ir.module import Value

if TYPE_CHECKING:
    from adsil.frontend.core.context import Context

__all__ = ["Array", "expand", "from_ir", "from_scalar"]


def from_ir(ctx: Context, value: Value, dense: bool = False, writable: Any = True) -> Array:
    return Array.of(ctx.builder, value, dense, writable)


def from_scalar(ctx: Context, scalar: Any) -> Array:
    return conversion.as_array(ctx, scalar)

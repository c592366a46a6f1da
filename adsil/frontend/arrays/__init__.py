"""NumPy's ndarray in the partial evaluator.

While a function is staged, `array.Array` stands for an ndarray, `sizes` tracks shapes, and `build`
records each whole-array operation as a kernel. NumPy's functions are built on those: `conversion`,
`creation`, `ufuncs`, `indexing`, `reshaping`, `reductions`, `products` and `methods`. The library
adds the rest in the subset, with a few `primitives`.

When the function is complete, `fusion` chooses which arrays need memory, and writes the loops.
"""

from __future__ import annotations

from adsil.frontend.arrays import creation, methods, products, reductions  # noqa: F401
from adsil.frontend.arrays.array import Array, Order
from adsil.frontend.arrays.conversion import as_array
from adsil.frontend.arrays.fusion.expansion import expand
from adsil.frontend.core.context import Context
from adsil.frontend.core.values import PyValue
from adsil.ir.module import Value

__all__ = ["Array", "as_array", "expand", "from_ir"]


def from_ir(
    ctx: Context, value: Value, dense: bool = False, writable: PyValue = True, order: str = ""
) -> Array:
    """`order` names an `Order`, if more is known of it than `dense` says."""
    array = Array.of(ctx.builder, value, dense, writable)
    return array.replace(order=Order[order]) if order else array

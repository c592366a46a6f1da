"""Sparse Jacobians and Hessians.

A call has two compiled parts. The probe only shows the flat arguments to a `Layouts`, which knows
their pattern and its colouring. The second computes one derivative for each colour, and picks the
entries from those.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import update_wrapper
from typing import TYPE_CHECKING, Any, ParamSpec

from adsil.api.derivatives import Argnums, positions
from adsil.api.stagers import Stager
from adsil.api.transform import Transform
from adsil.runtime.sparse_layouts import LAYOUT_KEYWORD, take_layout

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from adsil.frontend.core.context import Context

P = ParamSpec("P")

_STAGING = "adsil.api.staging.sparse"


def sparse_jacobian(f: Callable[P, Any], argnums: Argnums = 0) -> Callable[P, csr_array]:
    """The Jacobian of `f` as a `scipy.sparse.csr_array`, with trees ordered as by `ravel_pytree`.

    It stores each entry that the program could make other than zero, so its pattern is fixed.
    """
    return SparseDerivative(f, positions(argnums), second_order=False)


def sparse_hessian(f: Callable[P, Any], argnums: Argnums = 0) -> Callable[P, csr_array]:
    """The Hessian of `f`, whose result is a scalar, in the manner of `sparse_jacobian`."""
    return SparseDerivative(f, positions(argnums), second_order=True)


class SparseDerivative:
    def __init__(self, function: Any, argnums: int | tuple[int, ...], second_order: bool) -> None:
        options = {"argnums": argnums, "second_order": second_order}
        self._probe = Transform(Stager(_STAGING, "probe"), function, **options)
        self._by_lanes: dict[tuple[int | None, int | None], Transform] = {}
        self.function, self.argnums, self.second_order = function, argnums, second_order
        update_wrapper(self, function, updated=())

    def __call__(self, /, *args: Any, **kwargs: Any) -> csr_array:
        self._probe(*args, **kwargs)
        layout = take_layout()
        entries = self._by_lanes.get(layout.lanes)
        if entries is None:
            stager, options = Stager(_STAGING, "entries"), self._probe.options
            entries = Transform(stager, self.function, lanes=layout.lanes, **options)
            self._by_lanes[layout.lanes] = entries
        return layout.matrix(entries(*args, **kwargs, **{LAYOUT_KEYWORD: layout.plan}))

    def __adsil_call__(self, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        from adsil.api.staging.sparse import call_in_python

        return call_in_python(ctx, self, args, kwargs)

    def __repr__(self) -> str:
        return f"<sparse_{'hessian' if self.second_order else 'jacobian'} of {self.function!r}>"

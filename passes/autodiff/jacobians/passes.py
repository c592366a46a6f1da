"""The `jacobian` pass."""

from __future__ import annotations

from dataclasses import dataclass

from adsil.ir.build import vectors
from adsil.ir.build.arrays import copy_of
from adsil.ir.build.builder import ZERO
from adsil.ir.build.views import part
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Module, Value
from adsil.ir.types import I64, array_type, float_positions
from adsil.passes.autodiff.jacobians.seeds import Colouring
from adsil.passes.autodiff.jacobians.sweeps import Jacobian
from adsil.passes.base import Level
from adsil.passes.targets import DerivativePass


@dataclass(frozen=True)
class JacobianPass(DerivativePass):
    """Add @f_jacobian, which gives the results and their Jacobian as one matrix.

    If `coloured`, it also takes the two parts of a `Colouring`, and the matrix is compressed.
    """

    name = "jacobian"
    reverse: bool = False
    coloured: bool = False

    def run_on_module(self, module: Module, level: Level) -> None:
        function = self.target(module)
        wrt, outputs = self.inputs(function), float_positions(function.result_types)
        seeds = [Value(array_type(I64, 1), "colours"), Value(I64, "directions")]
        params = [*function.params, *seeds] if self.coloured else function.params
        builder, count = wrapper(module, function, "jacobian", params), len(function.params)
        args, seeds = builder.function.params[:count], builder.function.params[count:]
        colouring = Colouring(*seeds) if seeds else None
        jacobian = Jacobian(module, function, level, wrt, outputs, colouring)
        results, matrix = (jacobian.by_rows if self.reverse else jacobian.by_columns)(builder, args)
        if self.reverse:
            entries = vectors.offsets(builder, [results[n] for n in outputs])[-1]
            matrix = part(builder, matrix, 0, ZERO, colouring.directions if colouring else entries)
        finish(builder, [*results, copy_of(builder, matrix)])

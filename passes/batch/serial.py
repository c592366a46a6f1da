"""Turns launches into plain calls, for a tool that must follow every device on one thread."""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.build import arrays
from adsil.ir.build.builder import ONE, Builder
from adsil.ir.build.views import expand, sum_along, view_of
from adsil.ir.module import Function, Instruction, Module, Value
from adsil.passes.base import Level
from adsil.passes.targets import TargetedPass


class SerialiseDevices(TargetedPass):
    """Lower each `launch` to a call of its worker, which then has every device."""

    name = "serialise-devices"

    def run_on_module(self, module: Module, level: Level) -> None:
        run_devices_serially(module, self.target(module))


def run_devices_serially(module: Module, root: Function) -> None:
    """One worker then has the whole axis, so an exchange needs nobody else."""
    for function in module.reachable([root.name]):
        for launch in (i for i in function.instructions() if i.op is ops.launch):
            launch.op = ops.call
            launch.attrs = {"callee": launch.attrs["worker"], "types": launch.attrs["types"]}
        expand(function, ops.exchange, _alone)


def _alone(builder: Builder, exchange: Instruction) -> Value:
    array, axis = exchange.operands[-1], exchange.attrs["axis"]
    if "sum" in exchange.attrs:
        others = range(array.type.rank - 1)
        axes = [*others[:axis], ONE, *others[axis:]]
        array = view_of(builder, sum_along(builder, array, axis), axes)
    return arrays.copy_of(builder, array)

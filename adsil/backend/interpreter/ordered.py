"""Taps and exchanges. The interpreter has one worker for all devices, so a launch is a call."""

from __future__ import annotations

from functools import partial

import numpy as np

from adsil.backend.interpreter.operations import Action, Hosts, executes
from adsil.backend.interpreter.values import Array
from adsil.ir import ops
from adsil.ir.module import Instruction


@executes(ops.tap)
def _tap(instruction: Instruction, hosts: Hosts) -> Action:
    return partial(hosts[instruction.attrs["host"]], instruction.attrs)


@executes(ops.exchange)
def _exchange(instruction: Instruction, hosts: Hosts) -> Action:
    axis = instruction.attrs["axis"]

    def exchange(team: int, first: int, array: Array) -> Array:
        if "sum" in instruction.attrs and array.shape[axis]:
            array = np.add.accumulate(array, axis).take([-1], axis)
        return array.copy()

    return exchange

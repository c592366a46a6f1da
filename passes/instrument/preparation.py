"""What a function undergoes before its operations are instrumented one by one."""

from __future__ import annotations

from adsil.ir.build.wrappers import applying_rule
from adsil.ir.module import Function, Module
from adsil.passes.base import Level
from adsil.passes.batch.serial import run_devices_serially
from adsil.passes.debuginfo.lists import hide_lists
from adsil.passes.manager import run_passes
from adsil.passes.scalar.inline import Inline
from adsil.passes.scalar.mem2reg import MemoryToRegisters


def as_written(module: Module, function: Function) -> Function:
    """Inlined and on one thread. Nothing is simplified, so each operation is as written."""
    function = applying_rule(module, function)
    run_devices_serially(module, function)
    part = Module()
    part.functions = {f.name: f for f in module.reachable([function.name])}
    hide_lists(part.functions.values())
    run_passes(part, [Inline(), MemoryToRegisters()], Level.Og)
    return function

"""Runs passes in order, with observers that verify, print or time what each one does."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TextIO

from adsil.ir.module import Module
from adsil.passes.base import IDLE, REMARK_LISTENERS, Level, Pass, Remark


class Observer:
    """Is shown the module on both sides of each pass."""

    def before(self, pass_: Pass, module: Module) -> None:
        pass

    def after(self, pass_: Pass, module: Module) -> None:
        pass

    def remark(self, remark: Remark) -> None:
        pass


def run_passes(
    module: Module,
    passes: Sequence[Pass],
    level: Level,
    observers: Sequence[Observer] = (),
    roots: Sequence[str] = (),
) -> None:
    """Run a pipeline. Given `roots`, a function is dropped as soon as they no longer reach it.

    Observers nest: the last one is nearest to the pass, which is the place for a timer.
    """
    for pass_ in passes:
        pass_.prepare(module, level)
    settled: set[Pass] = set()
    for pass_ in passes:
        if pass_.settles and pass_ in settled:
            continue
        _drop_unreachable(module, roots)
        for observer in observers:
            observer.before(pass_, module)
        token = REMARK_LISTENERS.set([observer.remark for observer in observers])
        try:
            if pass_.run_on_module(module, level) != IDLE:
                settled.clear()
        finally:
            REMARK_LISTENERS.reset(token)
        if pass_.settles:
            settled.add(pass_)
        for observer in reversed(observers):
            observer.after(pass_, module)
    _drop_unreachable(module, roots)


def _drop_unreachable(module: Module, roots: Sequence[str]) -> None:
    if roots and len(module.functions) > len(roots):
        kept = set(module.reachable(roots))
        module.functions = {name: f for name, f in module.functions.items() if f in kept}


class VerifyEach(Observer):
    """Runs the verifier after each pass, and names the pass that it finds at fault."""

    def after(self, pass_: Pass, module: Module) -> None:
        from adsil.ir.verifier import verify

        verify(module, after=pass_.name)


@dataclass
class PrintAfterAll(Observer):
    stream: TextIO

    def after(self, pass_: Pass, module: Module) -> None:
        from adsil.ir.printer import print_module

        print(
            f"// ----- IR after {pass_.name} -----",
            print_module(module),
            sep="\n",
            file=self.stream,
        )


@dataclass
class PrintRemarks(Observer):
    """Prints each remark once, though copies of a loop may all give it."""

    stream: TextIO
    _printed: set[str] = field(default_factory=set)

    def remark(self, remark: Remark) -> None:
        file, line, column, scope = remark.location
        place = f"{file}:{line}:{column}"
        text = f"{place}: remark: {remark.message} [{remark.pass_name}, in {scope.frame.name}]"
        if text not in self._printed:
            self._printed.add(text)
            print(text, file=self.stream)


@dataclass
class TimePasses(Observer):
    """Adds up the processor time of each pass, by name."""

    seconds: dict[str, float] = field(default_factory=dict)
    _start: float = 0.0

    def before(self, pass_: Pass, module: Module) -> None:
        self._start = time.process_time()

    def after(self, pass_: Pass, module: Module) -> None:
        spent = time.process_time() - self._start
        self.seconds[pass_.name] = self.seconds.get(pass_.name, 0.0) + spent

    def report(self) -> str:
        total = sum(self.seconds.values())
        rows = [*self.seconds.items(), ("total", total)]
        lines = [f"{s:9.4f} {s / (total or 1):7.1%}  {name}" for name, s in rows]
        return "\n".join([f"{'seconds':>9} {'share':>7}  pass", *lines])

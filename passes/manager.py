"""The pass manager: runs passes in order, and shows observers the module around each one."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from typing import NamedTuple

from adsil.ir.build.clone import clone_module
from adsil.ir.module import Module
from adsil.passes.base import IDLE, REMARK_LISTENERS, Level, Pass, Remark

# The commands set this. Each pipeline then copies its input, from which a crash can be replayed.
KEEPS_INPUT = ContextVar("keeps_input", default=False)


class Observer:
    """Pass instrumentation: is shown the module on both sides of each pass, and its remarks."""

    def before(self, pass_: Pass, module: Module) -> None:
        pass

    def after(self, pass_: Pass, module: Module) -> None:
        pass

    def remark(self, remark: Remark) -> None:
        pass


class VerifyEach(Observer):
    """Runs the verifier after each pass, and names the pass that it finds at fault."""

    def after(self, pass_: Pass, module: Module) -> None:
        from adsil.ir.verifier import verify

        verify(module, after=pass_.name)


class Failure(NamedTuple):
    """A pipeline in which the pass at `position` raised an exception."""

    input: Module | None
    passes: Sequence[Pass]
    level: Level
    roots: Sequence[str]
    position: int

    def module_before(self) -> Module | None:
        """What that pass was given, made again from the pipeline's input if that was kept."""
        if self.input is None:
            return None
        module = clone_module(self.input)
        for pass_ in self.passes:
            pass_.prepare(module, self.level)
        run_passes(module, self.passes[: self.position], self.level, (), self.roots)
        return module


def failure_of(error: BaseException) -> Failure | None:
    return error.__dict__.get("adsil_failure")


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
    kept = clone_module(module) if passes and KEEPS_INPUT.get() else None
    for pass_ in passes:
        pass_.prepare(module, level)
    settled: set[Pass] = set()
    _drop_unreachable(module, roots)
    for position, pass_ in enumerate(passes):
        if pass_.settles and pass_ in settled:
            continue
        try:
            module.roots = roots
            is_idle = _run_observed(pass_, module, level, observers)
        except Exception as error:
            error.__dict__["adsil_failure"] = Failure(kept, passes, level, roots, position)
            if _is_crash(error):
                error.add_note(f"in the pass '{pass_.name}' at -{level.name}")
            raise
        finally:
            module.roots = ()
        if not is_idle:
            settled.clear()
            _drop_unreachable(module, roots)
        if pass_.settles:
            settled.add(pass_)


def _is_crash(error: Exception) -> bool:
    """Whether the fault is adsil's own, and not a refusal of the program."""
    from adsil.ir.errors import CompileError
    from adsil.ir.verifier import InvalidIRError

    return isinstance(error, InvalidIRError) or not isinstance(error, CompileError)


def _run_observed(pass_: Pass, module: Module, level: Level, observers: Sequence[Observer]) -> bool:
    for observer in observers:
        observer.before(pass_, module)
    token = REMARK_LISTENERS.set([observer.remark for observer in observers])
    try:
        outcome = pass_.run_on_module(module, level)
    finally:
        REMARK_LISTENERS.reset(token)
    for observer in reversed(observers):
        observer.after(pass_, module)
    return outcome == IDLE


def _drop_unreachable(module: Module, roots: Sequence[str]) -> None:
    if roots and len(module.functions) > len(roots):
        kept = set(module.reachable(roots))
        module.functions = {name: f for name, f in module.functions.items() if f in kept}

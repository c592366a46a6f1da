"""What a pass is: a small dataclass whose fields are its options."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar, Final, Literal, NamedTuple

from adsil.ir.module import Function, Module
from adsil.ir.source import Location

Outcome = Literal["idle"] | None
IDLE: Final = "idle"


class PipelineError(ValueError):
    """A pipeline's text or order is wrong. The message says how."""


class Level(Enum):
    """At O0 and Og every variable keeps its value and its derivative; at O2 speed comes first."""

    O0 = "0"
    Og = "g"
    O2 = "2"


class Remark(NamedTuple):
    """An optimisation remark: what a pass did at a place in the source, or why it did not."""

    pass_name: str
    location: Location
    message: str


# The pass manager sets this while a pass runs. Trial runs outside it are silent.
REMARK_LISTENERS: ContextVar[Sequence[Callable[[Remark], None]]] = ContextVar(
    "remark_listeners", default=()
)


@dataclass(frozen=True)
class Pass:
    """Override `run`, or `run_on_module` for a pass that looks beyond one function.

    Either may return `IDLE`: it has changed nothing that gives another pass more to do. A pass that
    `settles` is skipped if all have been idle since it last ran.
    """

    name: ClassVar[str]
    settles: ClassVar[bool] = False
    keeps_variables: ClassVar[bool] = True  # what `--check-debug-info` holds it to

    def prepare(self, module: Module, level: Level) -> None:
        """Look at the program as written, before any pass of the pipeline has changed it."""

    def run_on_module(self, module: Module, level: Level) -> Outcome:
        outcomes = [self.run(function, level) for function in list(module.functions.values())]
        return IDLE if all(outcomes) else None

    def run(self, function: Function, level: Level) -> Outcome:
        raise NotImplementedError

    def remark(self, location: Location, message: str) -> None:
        """Tell the observers what this pass did there, or why it did not: see `--remarks`."""
        for listener in REMARK_LISTENERS.get():
            listener(Remark(self.name, location, message))

    def stages(self) -> Sequence[tuple[str, Pass]]:
        """The steps that tools show apart, each with a pass that does all up to and including it.

        Only a pass that runs several others in one go has more than one. The last is itself.
        """
        return [(self.name, self)]

"""What a pass is: a small dataclass whose fields are its options."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import ClassVar, Final, Literal

from adsil.ir.module import Function, Module

Outcome = Literal["idle"] | None
IDLE: Final = "idle"


class Level(Enum):
    """At O0 and Og every variable keeps its value and its derivative; at O2 speed comes first."""

    O0 = "0"
    Og = "g"
    O2 = "2"


@dataclass(frozen=True)
class Pass:
    """Override `run`, or `run_on_module` for a pass that looks beyond one function.

    Either may return `IDLE`: it has changed nothing that gives another pass more to do. A pass that
    `settles` is skipped if all have been idle since it last ran.
    """

    name: ClassVar[str]
    settles: ClassVar[bool] = False

    def prepare(self, module: Module, level: Level) -> None:
        """Look at the program as written, before any pass of the pipeline has changed it."""

    def run_on_module(self, module: Module, level: Level) -> Outcome:
        outcomes = [self.run(function, level) for function in list(module.functions.values())]
        return IDLE if all(outcomes) else None

    def run(self, function: Function, level: Level) -> Outcome:
        raise NotImplementedError

"""The observers behind `adsil-opt`'s `--print-*`, `--remarks` and `--time-passes`."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TextIO

from adsil.ir.build.clone import clone_module
from adsil.ir.module import Module
from adsil.ir.printer import print_module
from adsil.passes.base import Level, Pass, Remark
from adsil.passes.manager import Observer


@dataclass
class PrintIR(Observer):
    """Prints the module around the named passes, after all, or after those that change it.

    The IR between the stages of a pass comes from running them on a copy, so that watching
    cannot change the result.
    """

    stream: TextIO
    level: Level
    before_passes: Collection[str] = ()
    after_passes: Collection[str] = ()
    after_all: bool = False
    changed: bool = False
    _latest: str | None = None  # the text that `changed` compares with

    def before(self, pass_: Pass, module: Module) -> None:
        if self.changed and self._latest is None:
            self._latest = print_module(module)
            self._print("at start", self._latest)
        stages = pass_.stages()
        names = [name for name, _ in stages]
        for name in dict.fromkeys([pass_.name, *names[:1]]):
            if name in self.before_passes:
                self._print(f"before {name}", print_module(module))
        for (name, prefix), following in zip(stages, names[1:], strict=False):
            if self._wants_after(name) or following in self.before_passes:
                trial = clone_module(module)
                prefix.run_on_module(trial, self.level)
                self._after(name, trial)
                if following in self.before_passes:
                    self._print(f"before {following}", print_module(trial))

    def after(self, pass_: Pass, module: Module) -> None:
        last = next((name for name, _ in reversed(pass_.stages())), pass_.name)
        self._after(last, module)
        if last != pass_.name and pass_.name in self.after_passes:
            self._print(f"after {pass_.name}", print_module(module))

    def _wants_after(self, name: str) -> bool:
        return self.after_all or self.changed or name in self.after_passes

    def _after(self, name: str, module: Module) -> None:
        if not self._wants_after(name):
            return
        text = print_module(module)
        if self.after_all or name in self.after_passes or text != self._latest:
            self._print(f"after {name}", text)
        else:
            print(f"// ----- {name} changed nothing -----", file=self.stream)
        self._latest = text

    def _print(self, when: str, text: str) -> None:
        print(f"// ----- IR {when} -----", text, sep="\n", file=self.stream)


@dataclass
class PrintRemarks(Observer):
    """Prints each remark once, though copies of a loop may all give it."""

    stream: TextIO
    passes: Sequence[str] = ()  # whose remarks are wanted; with none, all
    _printed: set[str] = field(default_factory=set)

    def remark(self, remark: Remark) -> None:
        file, line, column, scope = remark.location
        place = f"{file}:{line}:{column}"
        text = f"{place}: remark: {remark.message} [{remark.pass_name}, in {scope.frame.name}]"
        if text not in self._printed and (not self.passes or remark.pass_name in self.passes):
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

"""The hosts of the callbacks that `passes/autodiff/slopes/guards.py` emits."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from adsil.api.slopes import answers
from adsil.api.slopes.notes import MOST_NOTED, OneSide, remedied
from adsil.ir.errors import DerivativeError
from adsil.passes.autodiff.slopes.sites import MARK, ONE_SIDE, REPLAY

if TYPE_CHECKING:
    from adsil.api.slopes.guided import Guided
    from adsil.ir.module import Module

Host = Callable[..., Any]


@dataclass(frozen=True)
class Remedy:
    """Gives the function's derivatives in place of the path's."""

    subject: str
    is_reverse: bool
    inputs: tuple[int, ...]
    hosts: tuple[tuple[str, Host], ...]  # those that the subject calls

    @cached_property
    def _guided(self) -> Guided:
        from adsil.api.slopes.guided import guided

        hosts: dict[str, Host] = {**dict(self.hosts), MARK: answers.mark}
        for name in re.findall(f'host="{REPLAY}(.*?)"', self.subject):
            hosts[REPLAY + name] = partial(answers.replayed, name)
        return guided(self.subject, self.is_reverse, self.inputs, hosts)

    def __call__(self, doubts: float, start: int, stop: int, *given: Any) -> list[Any]:
        from adsil.api.slopes.differences import checked
        from adsil.api.slopes.probe import Probe, Unanswered
        from adsil.api.slopes.sides import on_one_side, past_close_decisions

        with np.errstate(all="ignore"):
            replay = answers.Replay(start, stop) if stop else None
            probe = Probe(self._guided, given, doubts >= 1, replay)
            try:
                slope, is_sure = past_close_decisions(probe)
                if doubts >= 1 or probe.doubted or not is_sure:
                    slope = checked(probe, slope)
            except Unanswered:
                found = None if doubts >= 1 else on_one_side(probe)
                slope = probe.refuse_to_ask() if found is None else found
            notes = remedied.get()
            if notes is not None and not np.allclose(slope, probe.path, 1e-9, 0, equal_nan=True):
                notes += [self._guided.diagnostic(n, "", "") for n in probe.blamed[:MOST_NOTED]]
            return probe.derivatives(slope)


def remedies(module: Module, hosts: Mapping[str, Host]) -> dict[str, Host]:
    """The hosts of a module's own callbacks, with those that its guards need."""
    found = dict(hosts)
    for function in module.functions.values():
        for instruction in function.instructions():
            attrs = instruction.attrs
            name = attrs.get("host", "")
            if attrs.get("error") == DerivativeError.__name__:
                found[attrs["error"]] = DerivativeError
            elif name == MARK:
                found[name] = answers.mark
            elif name.startswith(ONE_SIDE):
                found[name] = OneSide(instruction.loc.file, instruction.loc.line)
            elif subject := attrs.get("subject"):
                called = tuple(item for item in hosts.items() if f'="{item[0]}"' in subject)
                is_reverse = name.startswith("reverse")
                found[name] = Remedy(subject, is_reverse, tuple(attrs["inputs"]), called)
                replayed = (item for item in hosts.items() if f'"{REPLAY}{item[0]}"' in subject)
                found |= {key: answers.Recorded(key, host) for key, host in replayed}
    return found

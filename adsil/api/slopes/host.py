"""The hosts of the callbacks that `passes/autodiff/slopes/guards.py` emits."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from adsil.api.slopes.differences import checked
from adsil.api.slopes.guided import Guided, guided
from adsil.api.slopes.probe import Probe
from adsil.api.slopes.sides import past_close_decisions
from adsil.ir.errors import DerivativeError

if TYPE_CHECKING:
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
        return guided(self.subject, self.is_reverse, self.inputs, dict(self.hosts))

    def __call__(self, doubts: float, *given: Any) -> tuple[Any, ...]:
        with np.errstate(all="ignore"):
            probe = Probe(self._guided, given, doubts >= 1)
            slope, is_sure = past_close_decisions(probe)
            if doubts >= 1 or probe.doubted or not is_sure:
                slope = checked(probe, slope)
            return probe.derivatives(slope)


def remedies(module: Module, hosts: Mapping[str, Host]) -> dict[str, Host]:
    """The hosts that a module's guards need, given those of its other callbacks."""
    found: dict[str, Host] = {}
    for function in module.functions.values():
        for instruction in function.instructions():
            attrs = instruction.attrs
            if attrs.get("error") == DerivativeError.__name__:
                found[attrs["error"]] = DerivativeError
            elif "subject" in attrs:
                subject, name = attrs["subject"], attrs["host"]
                called = tuple(item for item in hosts.items() if f'host="{item[0]}"' in subject)
                is_reverse = name.startswith("reverse")
                found[name] = Remedy(subject, is_reverse, tuple(attrs["inputs"]), called)
    return found

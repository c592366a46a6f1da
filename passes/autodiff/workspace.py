"""What both modes share: the preparation of a primal, and the copies that they rewrite."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache

from adsil.ir import ops
from adsil.ir.analysis.memory import call_tree
from adsil.ir.analysis.reach import reaching
from adsil.ir.build.clone import clone_function, relocate_attrs
from adsil.ir.build.normalise import normalise
from adsil.ir.build.wrappers import applying_rule
from adsil.ir.module import Function, Module
from adsil.ir.source import Relocation
from adsil.passes import pipelines
from adsil.passes.autodiff.activity import Activity, Request
from adsil.passes.autodiff.overflow import overflowing_divisions
from adsil.passes.base import Level
from adsil.passes.debuginfo.markers import mark, unmark
from adsil.passes.debuginfo.names import Kind


@contextmanager
def prepared(module: Module, function: Function, kind: Kind, level: Level) -> Iterator[Function]:
    """The function to differentiate, with its derivatives named and then simplified."""
    function = applying_rule(module, function)
    marked = call_tree(module, [function])
    mark(marked, kind, level)
    pipelines.simplify(module, function, level)
    yield function
    unmark(marked, kind)


class Workspace:
    """Normalised copies of the requested functions and their callees, and their activity."""

    def __init__(self, module: Module, requests: Mapping[Function, Request], level: Level) -> None:
        self._level = level
        self._copies = {f.name: clone_function(f) for f in call_tree(module, requests)}
        for copy in self._copies.values():
            normalise(copy)
        scratch = Module()
        scratch.functions = module.functions | self._copies
        self.roots = [self._copies[function.name] for function in requests]
        wanted = dict(zip(self.roots, requests.values(), strict=True))
        self.activity = Activity(scratch, wanted, everything=level is not Level.O2)
        self.activity.overflowing = overflowing_divisions(self.activity)
        module.has_extra_exchanges |= _exchanges_more(self.activity)
        called = {name for copy in self._copies.values() for name in copy.references()}
        self.has_calls = not called.isdisjoint(self._copies)
        _ = self.activity.aliasing.written  # settled now, before any copy is rewritten

    def active_copies(self) -> dict[str, Function]:
        """The copies that get a derivative, by name."""
        activity = self.activity
        observed = activity.observed
        tapped = reaching(self._copies.values(), observed.__contains__) if observed else ()
        return {
            name: copy
            for name, copy in self._copies.items()
            if self._level is not Level.O2
            or copy in self.roots
            or name in tapped
            or activity.params(copy)
            or activity.results(copy)
        }


def _exchanges_more(activity: Activity) -> bool:
    """Whether devices would exchange derivatives that the result does not need."""
    code = (i for function in activity.aliasing.functions for i in function.instructions())
    return activity.everything and any(
        activity.is_active(value) and not activity.is_needed(value)
        for i in code
        if i.op in ops.COLLECTIVES or i.op is ops.launch
        for value in (*i.operands, *i.results)
    )


def rename_frames(function: Function, suffix: str) -> None:
    """Give a derived function frames of its own, named after the original's."""
    function.frame = function.frame.renamed(function.frame.name + suffix)
    relocation = Relocation(function.frame, lambda name: name + suffix)
    location = cache(relocation.location)
    for instruction in function.instructions():
        instruction.loc = location(instruction.loc)
        instruction.attrs = relocate_attrs(instruction.attrs, relocation)

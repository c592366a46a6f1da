"""A call's arguments as the inputs that its gradient is by, for the tools that work on the call.

The rule is that of `staging/overlaps.py`: what is passed twice is two inputs, unless it is written.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from adsil.api.boundary.call import StagedCall
from adsil.api.staging.overlaps import inseparable
from adsil.api.staging.transforms import Job, innermost
from adsil.backend import machine
from adsil.frontend.core.context import Context
from adsil.frontend.core.values import PathEnded
from adsil.frontend.staging import Ended, stage
from adsil.ir.analysis.memory import written_parameters
from adsil.ir.errors import CompileError
from adsil.ir.module import Value
from adsil.passes.base import Level
from adsil.runtime import trees
from adsil.runtime.widening import Array, overlapping

Call = tuple[Sequence[Any], Mapping[str, Any]]


class _Cycle(Exception):
    pass


class _Copier:
    """Copies a tree's arrays and objects once for each path to them, short of those in `tied`."""

    def __init__(self, tied: set[int]) -> None:
        self.originals: dict[int, Any] = {}  # by the copy's id
        self._tied = tied
        self._copies: dict[int, Any] = {}

    def copy(self, node: Any, depth: int = 0) -> Any:
        cls = type(node)
        if id(node) in self._copies:
            return self._copies[id(node)]
        if depth > trees.MAX_DEPTH:
            raise _Cycle
        if cls is np.ndarray and id(node) not in self._tied:
            copy = node.copy("K")
            copy.flags.writeable = node.flags.writeable
        elif not trees.is_node(cls):
            return node
        else:
            copy = None if issubclass(cls, tuple) else trees.empty(cls)
            if id(node) in self._tied and copy is not None:
                self._copies[id(node)] = copy
            children = {key: self.copy(part, depth + 1) for key, part in trees.parts(node).items()}
            copy = trees.make(cls, children) if copy is None else trees.fill(copy, children)
            if isinstance(node, defaultdict):
                copy.default_factory = node.default_factory
        self.originals[id(copy)] = node
        return copy


def separate_inputs(
    f: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any] | None = None
) -> Call:
    """The same call, with copies for the arguments that share what `f` does not write."""
    call = tuple(args), dict(kwargs or {})
    found = trees.reachable(call)
    arrays = [thing for thing in found if isinstance(thing, np.ndarray)]
    nodes = [id(x) for x in found if trees.is_node(type(x)) and trees.is_mutable(type(x))]
    if len(set(nodes)) == len(nodes) and not overlapping(arrays):
        return call
    tied: set[int] = set()
    while True:
        copier = _Copier(tied)
        try:
            apart: Call = copier.copy(call)
            more = _tied(f, apart, copier.originals, arrays)
        except _Cycle:
            more = set(nodes)
            apart = call
        except CompileError:  # which the caller will meet again
            return call
        if more <= tied:
            return apart
        tied |= more


def _tied(
    f: Callable[..., Any], apart: Call, originals: Mapping[int, Any], arrays: Sequence[Array]
) -> set[int]:
    """The ids of the originals that copies cannot stand for."""

    def body(ctx: Context) -> tuple[list[Value], StagedCall]:
        call = StagedCall(ctx, Job(Level.O2), f, *apart, lambda *_: True)
        try:
            ctx.call(f, call.args, call.kwargs)
        except PathEnded:
            raise Ended(call) from None
        return [], call

    with machine.LOCK:  # always taken before the front end's own
        program = stage(body, innermost(f), variables=True)
    call, parameters = program.extra, program.function.params
    passed = [
        call.inputs.of.get(parameters[n])
        for n in written_parameters(program.module, program.function)
    ]
    written = [originals.get(id(item.value), item.value) for item in passed if item]
    containers = call.arguments.containers
    sources = [originals.get(id(c.original), c.original) for c in containers]
    nodes = inseparable(call.ctx, sources, [c.staged for c in containers])
    shared = [a for a in arrays if any(np.may_share_memory(a, other) for other in written)]
    return {id(thing) for thing in (*nodes, *shared)}

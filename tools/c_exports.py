"""What `adsil-opt` offers to C: each function's value, and its gradient if it has a pullback."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from adsil.backend.c_interface import Export, identifier
from adsil.ir import ops
from adsil.ir.analysis.memory import Aliasing
from adsil.ir.build.builder import Builder
from adsil.ir.build.clone import clone_function
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.errors import CompileError, refusal
from adsil.ir.module import Function, Module, Value, const
from adsil.ir.source import Location
from adsil.ir.types import F64, I1, SCALARS, TAPE
from adsil.passes.autodiff.activity import Request
from adsil.passes.autodiff.derivatives import drop_observers
from adsil.passes.autodiff.passes import Differentiate
from adsil.passes.autodiff.reverse.differentiate import differentiate
from adsil.passes.autodiff.reverse.primal import Derivative
from adsil.passes.autodiff.slopes.alarm import COUNTS
from adsil.passes.autodiff.slopes.formulas import ahead_of
from adsil.passes.autodiff.slopes.meter import take_acquittals
from adsil.passes.autodiff.slopes.subject import keep_to_path, skip_remedies
from adsil.passes.autodiff.slopes.watch import Slope, Watched, watch
from adsil.passes.autodiff.transforms import wrap_gradient
from adsil.passes.base import Level, Pass
from adsil.passes.debuginfo.markers import unmark

_DOUBT = "warning: a close decision, here or later, may hide the function's slope"


class _Derived(NamedTuple):
    derivative: Derivative
    wrt: Sequence[int]
    watched: Watched | None


_Made = dict[str, _Derived]


@dataclass(frozen=True)
class _Noting(Differentiate):
    made: _Made = field(default_factory=dict, compare=False)
    watches: Container[str] = ()

    def derive(self, module: Module, requests: Mapping[Function, Request], level: Level) -> None:
        before = set(module.functions.values())
        watched = {
            function: found
            for function, request in requests.items()
            if function.name in self.watches
            and function.result_types[0] is F64
            and (found := watch(module, function, Request(request.inputs, [0]), Slope.PATH))
        }
        copies = [function for function in module.functions.values() if function not in before]
        roots = {f: watched[f].function if f in watched else f for f in requests}
        derivatives = differentiate(module, {roots[f]: requests[f] for f in requests}, level)
        unmark(copies, self.kind)
        drop_observers(copies)
        for f, root in roots.items():
            self.made[f.name] = _Derived(derivatives[root], requests[f].inputs, watched.get(f))


class Exporter:
    """Made before the passes run, so that it knows the functions as they were written."""

    def __init__(self, module: Module, names: Mapping[str, Sequence[str]]) -> None:
        """`names` gives some functions' parameters better names than those of their values."""
        self._module = module
        self._made: _Made = {}
        self._start = next((function.start() for function in module.functions.values()), None)
        self._parameters = {
            name: names.get(name) or [param.name for param in function.params]
            for name, function in module.functions.items()
            if (not names or name in names) and _suits_c(function)
        }
        self._flagged: dict[str, Location] = {}  # those whose last result is for status 2
        for name in names:
            if name in self._parameters and (place := _flag_inner_doubts(module, name)):
                self._flagged[name] = place
            keep_to_path(module)

    def watching(self, passes: Sequence[Pass], is_for_c: bool = True) -> list[Pass]:
        watches = tuple(self._parameters) if is_for_c else ()
        return [
            _Noting(p.func, p.wrt, self._made, watches) if isinstance(p, Differentiate) else p
            for p in passes
        ]

    def obstacle(self) -> CompileError | None:
        """Why no C program could use the module."""
        functions = self._module.functions.values()
        for instruction in (i for function in functions for i in function.instructions()):
            if instruction.op.opaque and instruction.may_fail and instruction.op is not ops.call:
                return refusal(
                    instruction.loc, "this calls Python, which a C program does not have"
                )
        if self._start and not self._parameters:
            return refusal(self._start, "C can call only a function whose results are scalars")
        return None

    def exports(self, level: Level) -> list[Export]:
        """Once the passes have run. This adds each gradient to the module."""
        module, exports = self._module, []
        taken = set(module.functions)

        def unique(name: str) -> str:
            name = identifier(name)
            while name in taken or name.startswith("adsil_"):
                name = f"_{name}"
            taken.add(name)
            return name

        for name, parameters in self._parameters.items():
            function = module.functions[name]
            inner = self._flagged.get(name)
            count = len(function.result_types) - bool(inner)
            values = ["value"] if count == 1 else [f"result {n}" for n in range(count)]
            aliasing = Aliasing([function], module)
            written = [aliasing.region(p) in aliasing.written[function] for p in function.params]
            c_name = unique(f"{name}_value")
            exports.append(Export(c_name, function, parameters, values, written, _doubt(inner)))
            if name in self._made and function.result_types[0] is F64:
                derivative, wrt, watched = self._made[name]
                root = watched.function if watched else function
                gradient = wrap_gradient(module, root, derivative, level, wrt)
                if doubt := _doubt(watched.place if watched else inner):
                    gradient = _with_doubt(module, gradient, count, bool(inner), watched)
                results = values + [f"derivative of '{parameters[n]}'" for n in wrt]
                c_name = unique(f"{name}_value_and_grad")
                exports.append(Export(c_name, gradient, parameters, results, written, doubt))
        return exports


def _doubt(place: Location | None) -> str:
    return f"{place.file}:{place.line}:{place.column}: {_DOUBT}" if place else ""


def _flag_inner_doubts(module: Module, name: str) -> Location | None:
    """Adds a last result: whether a derivative inside the function would have needed its remedy."""
    for function in module.functions.values():
        skip_remedies(function)
    code = (i for function in module.reachable([name]) for i in function.instructions())
    if all(instruction.op is not ops.alarm for instruction in code):
        return None
    watched = watch(module, module.functions[name], Request([], []), Slope.PATH)
    if watched is None:
        return None
    flagged = module.functions[name] = clone_function(watched.function)
    flagged.name, flagged.result_types = name, [*flagged.result_types[: -len(COUNTS)], I1]
    for end in [b.terminator for b in flagged.blocks if b.terminator.op is ops.return_]:
        with ahead_of(flagged, end) as builder:
            end.operands[-len(COUNTS) :] = [_rings(builder, end.operands[-len(COUNTS) :])]
    module.functions = {function.name: function for function in module.reachable([name])}
    return watched.place


def _with_doubt(
    module: Module, gradient: Function, count: int, is_flagged: bool, watched: Watched | None
) -> Function:
    """In place of a flag and of what the alarm gives, after `count` results, it has a last flag."""
    builder = wrapper(module, gradient, "doubted", gradient.params)
    values = list(builder.call(gradient, builder.function.params))
    flag = values.pop(count) if is_flagged else const(False)
    if watched:
        alarm = [values.pop(count) for _ in range(len(COUNTS) + watched.has_meter)]
        flag = builder.op(ops.or_, flag, _rings(builder, alarm))
    return finish(builder, [*values, flag])


def _rings(builder: Builder, alarm: Sequence[Value]) -> Value:
    *meters, close, doubts = alarm
    acquitted = take_acquittals(builder, meters[0]) if meters else 0.0
    return builder.op(ops.or_, builder.cmp("gt", close, acquitted), builder.cmp("ge", doubts, 1.0))


def _suits_c(function: Function) -> bool:
    takes_tape = any(param.type is TAPE for param in function.params)
    return not takes_tape and all(type in SCALARS for type in function.result_types)

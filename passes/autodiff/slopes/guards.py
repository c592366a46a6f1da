"""Wraps a derivative of a watched function, so that its remedy runs whenever the alarm rings.

The remedy is a pure callback that carries its own subject. It takes the count of doubtful searches,
two marks in the log of Python's answers, the arguments as they were on entry, the differentiated
results, the seeds and the path's derivatives, and gives the function's derivatives.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import compress

from adsil.ir import ops
from adsil.ir.analysis.memory import written_parameters
from adsil.ir.build import arrays
from adsil.ir.build.builder import Builder
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Edge, Function, Module, Value, const, unset
from adsil.ir.source import Location, Relocation
from adsil.ir.types import I64, TAPE
from adsil.passes.autodiff.activity import Request
from adsil.passes.autodiff.slopes import lanes, lists
from adsil.passes.autodiff.slopes.alarm import COUNTS
from adsil.passes.autodiff.slopes.formulas import choose, detached, size
from adsil.passes.autodiff.slopes.meter import take_acquittals
from adsil.passes.autodiff.slopes.sites import MARK, is_nested
from adsil.passes.autodiff.slopes.subject import is_replayed
from adsil.passes.autodiff.slopes.watch import Slope, Watched, watch
from adsil.passes.autodiff.terms import Term


def guarded(
    module: Module, function: Function, request: Request, slope: Slope
) -> tuple[Function, Guard | None]:
    """The function to differentiate, and the guard for its derivative if it needs one."""
    watched = None if slope is Slope.PATH else watch(module, function, request, slope)
    if watched is None:
        return function, None
    return watched.function, Guard(module, watched, slope)


_NO_REMEDY = (
    "this decision may hide the function's slope here, and adsil cannot run the function again to "
    "find it, since "
)
_OVERLAPPING = _NO_REMEDY + "it writes to arguments that share memory: pass a copy for one"


class Guard:
    """Each method takes what a transform made of the watched function, and hides the counts."""

    def __init__(self, module: Module, watched: Watched, slope: Slope) -> None:
        self._module, self._watched, self._slope = module, watched, slope
        self._axes = lanes.axes_of(module, watched.function)
        self._arity = len(watched.function.params)
        self._count = watched.own_results
        self._written = written_parameters(module, watched.function)
        self._outside = lists.outside_of(module, watched.function) if watched.subject else None

    def gradient(self, derived: Function) -> Function:
        return self._at_once(derived, "reverse", [const(1.0, derived.result_types[0])])

    def jvp(self, derived: Function) -> Function:
        return self._at_once(derived, "forward", [])

    def vjp(self, forward: Function, apply: Function) -> tuple[Function, Function]:
        """A run that rings the alarm keeps a copy of its arguments and results for the remedy."""
        builder = wrapper(self._module, forward, "guarded", forward.params)
        args, on_entry = self._arguments(builder)
        results, meters, counts, (inner,), marks = self._call(builder, forward, args)
        self._refuse_overlaps(builder, args, counts, may_acquit=True)

        def wanted(is_blank: bool) -> list[Value]:
            if not self._watched.subject:
                return []
            return [*marks, *self._plain(builder, on_entry, is_blank), *self._outputs(results)]

        copies = _if(
            builder,
            self._rings(builder, counts, may_acquit=True),
            lambda: [_copied(builder, value) for value in wanted(False)],
            [unset(v.type) if v.type.is_array else v for v in wanted(True)],
        )
        kept, first = [inner, *counts, *meters, *copies], 1 + len(COUNTS) + len(meters)
        slots = [{"field": self._module.new_field(), "offset": n} for n in range(len(kept))]
        tape = builder.op(ops.alloc_tape)
        builder.emit(ops.grow, tape, len(kept))
        for value, slot in zip(kept, slots, strict=True):
            builder.emit(ops.set_, tape, 0, value, **slot)
        guarded_forward = finish(builder, [*results, tape])

        builder = wrapper(self._module, apply, "guarded", apply.params)
        builder.function.attrs["restores"] = True
        tape, *seeds = builder.function.params

        def read(start: int, stop: int | None) -> list[Value]:
            pairs = zip(kept[start:stop], slots[start:stop], strict=True)
            return [builder.op(ops.get, tape, 0, type=v.type, **slot) for v, slot in pairs]

        inner, *counts = read(0, 1 + len(COUNTS))
        path = builder.call(apply, [inner, *seeds])
        counts = self._with_suspects(builder, counts, read(1 + len(COUNTS), first))
        slopes = self._remedied(
            builder, "reverse", counts, lambda: [*read(first, None), *seeds], path
        )
        return guarded_forward, finish(builder, slopes)

    def _at_once(self, derived: Function, mode: str, seeds: Sequence[Value]) -> Function:
        builder = wrapper(self._module, derived, "guarded", derived.params)
        args, on_entry = self._arguments(builder)
        tangents = builder.function.params[self._arity :]
        results, meters, counts, path, marks = self._call(builder, derived, [*args, *tangents])
        counts = self._with_suspects(builder, counts, meters)
        self._refuse_overlaps(builder, args, counts)

        def given() -> list[Value]:
            plain = self._plain(builder, on_entry)
            return [*marks, *plain, *self._outputs(results), *seeds, *tangents]

        return finish(builder, [*results, *self._remedied(builder, mode, counts, given, path)])

    def _plain(self, builder: Builder, args: list[Value], is_blank: bool = False) -> list[Value]:
        """The arguments as the subject takes them."""
        if (outside := self._outside) and not outside.is_changed:
            image = (
                map(unset, outside.types) if is_blank else outside.save(self._module, builder, args)
            )
            args = [*args, *image]
        return [const(0) if arg.type is TAPE else arg for arg in args]

    def _arguments(self, builder: Builder) -> tuple[list[Value], list[Value]]:
        """What to pass, and what will still hold the same numbers after the call."""
        args = builder.function.params[: self._arity]
        for n in self._watched.request.inputs if Slope.INNER in self._slope else ():
            args[n] = _marked(builder, args[n], in_place=n in self._written)
        copied = self._written if self._watched.subject else ()
        kept = [_copied(builder, arg) if n in copied else arg for n, arg in enumerate(args)]
        if self._outside and self._outside.is_changed:
            kept += self._outside.save(self._module, builder, args)
        return args, kept

    def _call(self, builder: Builder, derived: Function, args: list[Value]) -> list[list[Value]]:
        """Its results, any meter, its counts, the rest, and the marks round Python's answers."""

        def mark(is_start: bool) -> Value:
            if not is_replayed(self._watched.subject):
                return const(0)
            return builder.op(ops.callback, is_start, host=MARK, types=(I64,), observes=True)

        start, values, stop = mark(True), builder.call(derived, args), mark(False)
        first = self._count + self._watched.has_meter
        results, meters, rest = values[: self._count], values[self._count : first], values[first:]
        counts = [lanes.summed(builder, count, self._axes) for count in rest[: len(COUNTS)]]
        return [results, meters, counts, rest[len(COUNTS) :], [start, stop]]

    def _with_suspects(
        self, builder: Builder, counts: list[Value], meters: list[Value]
    ) -> list[Value]:
        """A loop that no meter has acquitted counts as a close decision."""
        left = Term(builder, counts[0])
        for meter in meters:
            left -= Term(
                builder, lanes.summed(builder, take_acquittals(builder, meter), self._axes)
            )
        return [choose(left.compare("gt", 0.0), 1.0, 0.0).value, *counts[1:]]

    def _outputs(self, results: Sequence[Value]) -> list[Value]:
        """For a NaN the remedy finds the value itself, unless an inner remedy has a part in it."""
        outputs = [results[n] for n in self._watched.request.outputs]
        if Slope.ALONE in self._slope and not is_nested(self._watched.subject):
            return [const(math.nan, output.type) for output in outputs]
        return outputs

    def _rings(self, builder: Builder, counts: Sequence[Value], may_acquit: bool = False) -> Value:
        """With `may_acquit`, whether it might ring once the pullback has run."""
        close = builder.op(ops.alarm, counts[0], inner=True)
        search = builder.emit(ops.alarm, counts[1], inner=True, search=True)
        search.loc, other = self._place(builder), search.result  # which an outer remedy may blame
        if may_acquit:
            other = builder.op(ops.or_, other, builder.cmp("gt", counts[0], 0.0))
        return builder.op(ops.or_, close, other)

    def _place(self, builder: Builder) -> Location:
        return Relocation(builder.function.frame).location(self._watched.place)

    def _refuse(self, builder: Builder, condition: Value, message: str) -> None:
        is_quiet = builder.op(ops.not_, condition)
        refusal = builder.emit(ops.check, is_quiet, error="DerivativeError", message=message)
        refusal.loc = self._place(builder)

    def _refuse_overlaps(
        self, builder: Builder, args: list[Value], counts: list[Value], may_acquit: bool = False
    ) -> None:
        """A remedy runs on copies, in which a write through one would not show in the other."""
        if not self._watched.subject or "distinct" in self._watched.function.attrs:
            return
        tests = [
            builder.op(ops.overlap, args[n], other)
            for n in self._written
            for m, other in enumerate(args)
            if m != n and args[n].type.is_array and other.type.is_array
        ]
        if tests:
            is_shared = reduce(partial(builder.op, ops.or_), tests)
            rings = self._rings(builder, counts, may_acquit)
            self._refuse(builder, builder.op(ops.and_, is_shared, rings), _OVERLAPPING)

    def _remedied(
        self,
        builder: Builder,
        mode: str,
        counts: list[Value],
        given: Callable[[], Sequence[Value]],
        path: list[Value],
    ) -> list[Value]:
        watched, axes = self._watched, self._axes
        if Slope.FUNCTION not in self._slope:
            return path
        if not watched.subject:
            self._refuse(builder, self._rings(builder, counts), _NO_REMEDY + watched.obstacle)
            return path
        if Slope.SPARSE in self._slope:
            message = "a sparsity pattern cannot follow this search: use jacfwd, or a bisection"
            self._refuse(builder, builder.cmp("ge", counts[1], 1.0), message)

        is_inner = Slope.INNER in self._slope

        def remedy() -> list[Value]:
            name = f"{mode} {watched.request.inputs} {watched.subject}"
            start, stop, *numbers = given()
            numbers += [_copied(builder, value) for value in path]
            numbers = [lanes.gathered(builder, value, axes) for value in numbers]
            slopes = builder.emit(
                ops.callback,
                counts[1],
                start,
                stop,
                *numbers,
                host=f"{mode} {hashlib.sha256(name.encode(errors='replace')).hexdigest()[:16]}",
                types=tuple(value.type for value in numbers[-len(path) :]),
                pure=True,
                subject=watched.subject,
                inputs=tuple(watched.request.inputs),
            ).results
            pairs = [
                (old, lanes.own_part(builder, new, old, axes))
                for old, new in zip(path, slopes, strict=True)
            ]
            return [_replaced(builder, old, new) if is_inner else new for old, new in pairs]

        # An array keeps its memory, which the loop passes and the lanes then know all about.
        kept = [value.type.is_array for value in path]

        def remedy_in_place() -> list[Value]:
            slopes = remedy()
            for old, new in compress(zip(path, slopes, strict=True), kept):
                arrays.transfer(builder, ops.set_, old, new)
            return others(slopes)

        def others(values: list[Value]) -> list[Value]:
            return [value for value, is_kept in zip(values, kept, strict=True) if not is_kept]

        if not path:
            return []
        joined = iter(_if(builder, self._rings(builder, counts), remedy_in_place, others(path)))
        return [
            value if is_kept else next(joined) for value, is_kept in zip(path, kept, strict=True)
        ]


def _if(
    builder: Builder, condition: Value, then: Callable[[], list[Value]], otherwise: list[Value]
) -> list[Value]:
    inside = builder.function.add_block("rings")
    after = builder.function.add_block("done", [value.type for value in otherwise])
    builder.cond_br(condition, Edge(inside), Edge(after, otherwise))
    builder.block = inside
    builder.br(after, then())
    builder.block = after
    return after.params


def _copied(builder: Builder, value: Value) -> Value:
    return arrays.copy_of(builder, value) if value.type.is_array else value


def _marked(builder: Builder, value: Value, in_place: bool) -> Value:
    def mark(number: Value) -> Value:
        return builder.op(ops.inner_input, number)

    if not value.type.is_array:
        return mark(value)
    if not in_place:
        return arrays.copy_of(builder, value, mark)
    arrays.transfer(builder, ops.set_, value, value, mark)
    return value


def _replaced(builder: Builder, path: Value, slope: Value) -> Value:
    """The remedy's numbers, with the path's derivatives for an outer remedy to start from."""

    def replace(old: Term, new: Term) -> Value:
        is_finite = size(detached(old)).compare("lt", math.inf)
        return choose(is_finite, detached(new) + (old - detached(old)), old).value

    if not path.type.is_array:
        return replace(Term(builder, path), Term(builder, slope))
    replaced = builder.new_array(path.type.element, builder.shape(path), uninit=True)

    def element(index: list[Value]) -> None:
        old, new = (Term(builder, builder.read(array, *index)) for array in (path, slope))
        builder.write(replaced, *index, replace(old, new))

    builder.for_each(builder.shape(path), element)
    return replaced

"""Wraps a derivative of a watched function, so that its remedy runs whenever the alarm rings.

The remedy is a pure callback that carries its own subject. It takes the count of doubtful searches,
two marks in the log of Python's answers, the places of any arrays that may share memory, the
arguments as they were on entry, the differentiated results, the seeds and the path's derivatives.
It gives the function's derivatives.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterable, Sequence
from itertools import compress, product

from adsil.ir import ops
from adsil.ir.analysis.memory import written_parameters
from adsil.ir.build import arrays
from adsil.ir.build.builder import Builder
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Edge, Function, Module, Value, const, unset
from adsil.ir.source import Location, Relocation
from adsil.ir.types import I64, TAPE, array_type
from adsil.passes.autodiff.activity import Request
from adsil.passes.autodiff.slopes import lanes, lists
from adsil.passes.autodiff.slopes.alarm import COUNTS
from adsil.passes.autodiff.slopes.formulas import choose, detached, size
from adsil.passes.autodiff.slopes.meter import take_acquittals
from adsil.passes.autodiff.slopes.sites import MARK, OBSERVED, is_nested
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
_OVERLAPPING = _NO_REMEDY + "it uses a mapped axis, and writes to arguments that share memory"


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

        def wanted(is_blank: bool) -> list[Value]:
            if not self._watched.subject:
                return []
            start, stop = marks
            if not is_blank and OBSERVED in self._watched.subject:
                stop = _mark(builder, const(False), start)
            places = self._places(builder, args, is_blank)
            plain = self._plain(builder, on_entry, is_blank)
            return [start, stop, places, *plain, *self._outputs(results)]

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

        def given() -> list[Value]:
            places, plain = self._places(builder, args), self._plain(builder, on_entry)
            return [*marks, places, *plain, *self._outputs(results), *seeds, *tangents]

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
        unwritten = [n for n in self._suspects(args) if n not in self._written]
        shared = self._overlaps(builder, args, unwritten)
        for n in self._watched.request.inputs if Slope.INNER in self._slope else ():
            marked = _marked(builder, args[n], in_place=n in self._written)
            # A copy would miss what is written through another argument.
            args[n] = (
                _if(builder, shared[n], args[n : n + 1].copy, [marked])[0]
                if n in shared
                else marked
            )
        kept = list(args)
        for n, arg in enumerate(args) if self._watched.subject else ():
            if n in self._written:
                kept[n] = _copied(builder, arg)
            elif n in shared:
                (kept[n],) = _if(builder, shared[n], lambda a=arg: [_copied(builder, a)], [arg])  # type: ignore[misc]
        if self._outside and self._outside.is_changed:
            kept += self._outside.save(self._module, builder, args)
        return args, kept

    def _call(self, builder: Builder, derived: Function, args: list[Value]) -> list[list[Value]]:
        """Its results, any meter, its counts, the rest, and the marks round Python's answers."""

        def mark(is_start: bool) -> Value:
            is_wanted = is_replayed(self._watched.subject)
            return _mark(builder, const(is_start)) if is_wanted else const(0)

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

    def _suspects(self, args: Sequence[Value]) -> list[int]:
        """The positions of the arrays that may share memory with one that is written."""
        if "distinct" in self._watched.function.attrs:
            return []
        written = {args[n].type.element for n in self._written}
        return [
            n for n, arg in enumerate(args) if arg.type.is_array and arg.type.element in written
        ]

    def _overlaps(
        self, builder: Builder, args: Sequence[Value], positions: Iterable[int]
    ) -> dict[int, Value]:
        """Whether each of these does."""
        found: dict[int, Value] = {}
        for n, m in product(positions, self._written):
            if n != m and args[n].type.element is args[m].type.element:
                test = builder.op(ops.overlap, args[n], args[m])
                found[n] = builder.op(ops.or_, found[n], test) if n in found else test
        return found

    def _places(self, builder: Builder, args: Sequence[Value], is_blank: bool = False) -> Value:
        """If any two arrays may share memory: whether each is written, its address and strides."""
        numbers, suspects = list[Value](), self._suspects(args)
        if self._axes and not is_blank:  # the lanes are then mapped, which no such arrays can be
            for is_shared in self._overlaps(builder, args, suspects).values():
                self._refuse(builder, is_shared, _OVERLAPPING)
        if self._axes or not suspects[1:]:
            return const(0)
        if is_blank:
            return unset(array_type(I64, 1))
        for n, arg in enumerate(args):
            if arg.type.is_array:
                numbers += const(int(n in self._written)), builder.op(ops.address, arg)
                numbers += [builder.op(ops.address, arg, axis=k) for k in range(arg.type.rank)]
        places = builder.new_array(I64, [len(numbers)], uninit=True)
        for n, number in enumerate(numbers):
            builder.write(places, n, number)
        return places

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
            start, stop, places, *numbers = given()
            numbers += [_copied(builder, value) for value in path]
            numbers = [lanes.gathered(builder, value, axes) for value in numbers]
            slopes = builder.emit(
                ops.callback,
                counts[1],
                start,
                stop,
                places,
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


def _mark(builder: Builder, *operands: Value) -> Value:
    return builder.op(ops.callback, *operands, host=MARK, types=(I64,), observes=True)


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

"""One call of a user's function as an IR function of its own, for a transform to work on.

The arguments are rebuilt inside from parameters. So what the function reaches through a closure
stays apart from them, and what it does to them is carried out among its results.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from adsil.api.staging import effects, identities, views
from adsil.api.staging.failures import skip_transform
from adsil.api.staging.overlaps import Doubt, inseparable, keep_apart, require_written
from adsil.api.staging.packing import Packed, Packer, TooDeep
from adsil.api.staging.transforms import innermost, job_of
from adsil.api.staging.unpacking import Unpacker, unpack
from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.sources import place_of
from adsil.frontend.core.values import BAD, Abandoned, Choice, Refusal
from adsil.frontend.foreign.primitive import end_with_call
from adsil.frontend.python import recursion
from adsil.frontend.python.fallback import derivative_order
from adsil.frontend.python.objects import construction
from adsil.frontend.staging import outline
from adsil.ir.analysis.memory import written_parameters
from adsil.ir.module import Function, Value
from adsil.ir.types import F64, I64
from adsil.passes.autodiff.slopes.watch import Slope
from adsil.passes.scalar.forks import resolve_forks
from adsil.runtime.treedefs import TreeDef, tuple_of
from adsil.runtime.trees import argument_names
from adsil.structs import dataclass

MAX_NESTING = 16
_nesting = Local(lambda _: 0)

Split = Callable[[Any], tuple[Any, Any]]


@dataclass
class Region:
    """The chosen arguments' values come first among the operands, and the output's floats first
    among the results. `inputs` is a tuple of those arguments, as they were on entry.
    """

    ctx: Context
    function: Function
    operands: list[Value]
    inputs: Packed
    output: Packed
    passed: int  # how many operands are arguments, and not globals or closures
    _rest: Packed
    _results: list[Value]
    _originals: list[Any]
    _doubts: list[Doubt]

    @property
    def wrt(self) -> list[int]:
        return self.inputs.floats

    @property
    def outputs(self) -> list[int]:
        return list(range(len(self.output.floats)))

    def finish(self, results: Sequence[Value]) -> tuple[Any, Any]:
        """Have the function's effects, given its results. Gives its output and the aux value."""
        for doubt in self._doubts:
            require_written(self.ctx, doubt)
        outside = dict(zip(self._results, results, strict=False))
        self.output, rest = (
            replace(packed, values=[outside[value] for value in packed.values])
            for packed in (self.output, self._rest)
        )
        aux, changes = unpack(self.ctx, rest)
        effects.apply(self.ctx, self._originals, changes)
        return Unpacker(self.ctx, self.output, alike=True).build(self.output.treedef), aux


def may_be_differentiated(ctx: Context) -> bool:
    """Whether what is being staged is inside a transform, or may yet be given to one."""
    return _nesting(ctx) > 0 or not job_of(ctx).is_whole


def name_of(function: Any) -> str:
    return str(place_of(innermost(function))[0])


def slope_wanted(ctx: Context) -> Slope:
    """For a derivative that is being staged here."""
    if _nesting(ctx):
        return Slope.FUNCTION | Slope.INNER
    return Slope.FUNCTION | Slope.SHOWN if job_of(ctx).debug else Slope.FUNCTION


@contextmanager
def _afresh(ctx: Context, function: Any) -> Iterator[None]:
    """A function to transform must be complete, so no recursion may lead out of it."""
    if _nesting(ctx) >= MAX_NESTING:
        message = f"{name_of(function)} is transformed within {MAX_NESTING} other transforms"
        raise Refusal(message, "a recursion through a transform needs a constant depth")
    with (
        recursion.isolated(ctx),
        _nesting.replaced(ctx, _nesting(ctx) + 1),
        derivative_order.replaced(ctx, derivative_order(ctx) + 1),
    ):
        yield


def enclose(
    ctx: Context,
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    chosen: Collection[int],
    split: Split,
    separate: bool = False,
    by_all: bool = False,
) -> Region:
    """`split` parts the result into the output and an aux value.

    With `separate`, arrays and objects that are passed twice may not be changed. With `by_all`,
    the arguments that are not chosen have derivatives too.
    """
    skip_transform(ctx, lambda: ctx.call(function, args, kwargs))
    function, kwargs = effects.with_outer_changes(ctx, function, kwargs)
    names, site = argument_names(innermost(function), len(args)), ctx.position.site()
    lent, noted = ("lent", site), ("items", site)

    def packed(share: bool) -> tuple[Packer, Packed, dict[int, TreeDef], dict[str, TreeDef]]:
        packer = Packer(ctx, local=True, share=share)
        packer.keeps_classes = True
        packer.lends = lent in ctx.attempt.plan.sites
        packer.items_site = noted if noted in ctx.attempt.plan.sites else None
        packer.is_tied = lambda path: ("tied", site, path) in ctx.attempt.plan.sites
        definitions = {n: packer.add(args[n], names[n], promote=True) for n in chosen}
        inputs = replace(packer.packed, values=packer.packed.values.copy())
        inputs.treedef = tuple_of([definitions[n] for n in chosen])
        definitions |= {
            n: packer.add_staged(a, names[n]) for n, a in enumerate(args) if n not in chosen
        }
        keywords = {name: packer.add_staged(value, name) for name, value in kwargs.items()}
        return packer, inputs, definitions, keywords

    try:
        packer, inputs, definitions, keywords = packed(share=False)
    except TooDeep:  # a graph with a cycle is no tree, so each of its objects is one input
        if separate:
            raise
        packer, inputs, definitions, keywords = packed(share=True)
    whole = packer.packed
    originals = [*whole.nodes, *whole.streams]
    converted = whole.streamed - {F64, I64}

    def body() -> tuple[list[Value], Any]:
        pairs = zip(whole.values, whole.paths, strict=True)
        unpacker = Unpacker(
            ctx, whole, [ctx.parameter(v.type, path, v) for v, path in pairs], alike=True
        )
        unpacker.is_inside = True
        copies = {n: unpacker.build(treedef) for n, treedef in definitions.items()}
        named = {name: unpacker.build(treedef) for name, treedef in keywords.items()}
        for copy, original in zip(unpacker.nodes, whole.nodes, strict=True):
            ctx.reads.originals[id(copy)] = copy, original
        for copy, original in zip([*unpacker.nodes, *unpacker.streams], originals, strict=True):
            identities.number_copy(ctx, copy, original)
        with effects.watching(ctx, unpacker.nodes, whole.nodes), _afresh(ctx, function):
            try:
                result = ctx.call(function, [copies[n] for n in range(len(args))], named)
            finally:
                for node in () if separate else inseparable(ctx, whole.nodes, unpacker.nodes):
                    ctx.attempt.require_sites([("tied", site, packer.first_paths[id(node)])])
        if result is BAD:
            raise Abandoned
        if same := next((node for node in originals if id(node) in ctx.reads.compared), None):
            message = f"cannot tell by `is` whether an argument is this {type(same).__name__}"
            raise Refusal(message, "a function is differentiated on a copy of its argument")
        outermost = set(map(id, unpacker.streams))
        if any(
            construction.changed(ctx, node)
            for node in unpacker.streamed
            if id(node) not in outermost
        ):
            raise effects.changes_list(whole.paths[whole.leaves.index(None)])
        output, aux = split(result)
        out = Packer(ctx, share=False)
        out.keeps_classes = True
        out.copies = identities.numbered_pairs([*unpacker.nodes, *unpacker.streams], originals)
        out.finish(out.add(output, "the result"))
        vectors = {v: whole.items.get(n) for (n, _), v in unpacker.vectors.items()}
        rest = effects.pack(
            ctx, aux, "the aux value", [*unpacker.nodes, *unpacker.streams], originals, vectors
        )
        if rest.may_be_streamed and noted not in ctx.attempt.plan.sites:
            ctx.attempt.require_sites([noted])
        if (converted or rest.may_be_streamed) and lent not in ctx.attempt.plan.sites:
            lists = (node for node in unpacker.streams if type(node) is not Choice)
            if not any(construction.changed(ctx, node) for node in lists):
                ctx.attempt.require_sites([lent])
        floats = out.packed.float_values
        others = dict.fromkeys([*floats, *out.packed.values, *rest.values])
        results = [*floats, *list(others)[len(set(floats)) :]]
        return results, (out.packed, rest, results)

    outlined = outline(ctx, body, name=name_of(function), like=innermost(function))
    resolve_forks(ctx.module, outlined.function)
    operands = [*whole.values, *outlined.captures]
    if not outlined.returns:
        end_with_call(ctx, outlined.function, operands)
    if views.may_write_converted(outlined.function, converted):
        raise effects.changes_list(whole.paths[whole.leaves.index(None)])
    written = written_parameters(ctx.module, outlined.function)
    for position in written:
        if position in whole.promoted:
            message = f"{whole.paths[position]} holds integers, and is written to"
            raise Refusal(message, "convert it with astype(float) to differentiate by it")
        if position < len(whole.values) and whole.leaves[position] is None:
            raise effects.changes_list(whole.paths[position])
    active = whole if by_all else inputs
    operands, doubts = keep_apart(
        ctx, outlined.function, operands, whole, active, written, separate
    )
    output, rest, results = outlined.extra
    passed = len(whole.values)
    return Region(
        ctx, outlined.function, operands, inputs, output, passed, rest, results, originals, doubts
    )

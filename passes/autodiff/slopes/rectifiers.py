"""`x if x > 0 else 0.0` is a kink in disguise. As a `max` it has a rule, and needs no remedy."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

from adsil.ir import ops
from adsil.ir.analysis.memory import base_of
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block, Function, Value
from adsil.passes.autodiff.slopes.decisions import WIDEST_BAND
from adsil.passes.autodiff.slopes.dependence import Edges, Node, components
from adsil.passes.autodiff.slopes.formulas import Editor, detached, literal, made_by, uncopied
from adsil.passes.autodiff.terms import Term


def expose_kinks(function: Function) -> None:
    """No value changes, not even a NaN or the sign of a 0."""
    recurring = _recurring(function)
    for block in function.blocks:
        _select_for_branch(function, block, recurring)
    code, editor = list(function.instructions()), Editor(function)
    taken = {uncopied(i.operands[1]) for i in code if i.op is ops.sub}
    for select in (i for i in code if i.op is ops.select and i.result.type.is_float):
        predicate = _ordering(select.operands)
        if predicate is None or select.result in recurring:
            continue
        _, first, second = select.operands
        op = ops.max_ if predicate in ("gt", "ge") else ops.min_
        # Of two equals, `max` gives its first.
        operands = [first, second] if predicate in ("ge", "le") else [second, first]
        if literal(first) is not None:
            select.op, select.operands = op, operands
        elif select.result not in taken:  # or `pinned` could not see that nothing is left over
            builder = editor.before(select)
            number = detached(Term(builder, first))
            is_number = number.compare("eq", number).value
            select.operands = [is_number, builder.op(op, *operands), second]
    editor.finish()


def _recurring(function: Function) -> set[Node]:
    """The floats that feed themselves. Such a kink is watched anyway, and a `max` is slower."""
    edges = Edges()
    for instruction in function.instructions():
        floats = [base_of(value) for value in instruction.operands if value.type.holds_floats]
        targets = floats[:1] if instruction.op is ops.set_ else instruction.results
        for source, target in product(floats, targets):
            edges.link(source, target)
        for edge in instruction.edges:
            for arg, param in zip(edge.args, edge.block.params, strict=True):
                edges.link(arg, param)
    nodes = list(dict.fromkeys([*edges.later, *edges.earlier]))
    return {node for cycle in components(nodes, edges.later) for node in cycle}


def _select_for_branch(function: Function, block: Block, recurring: set[Node]) -> None:
    """Where both ways lead straight to one block, and differ only by such a choice."""
    branch = block.terminator
    if branch.op is not ops.cond_br or branch.edges[0].block is not branch.edges[1].block:
        return
    first, second = branch.edges
    if not recurring.isdisjoint(set(first.args) ^ set(second.args)):
        return
    pairs = list(zip(first.args, second.args, strict=True))
    choices = {(branch.operands[0], a, b) for a, b in pairs if a is not b}
    if len(choices) == 1 and _ordering(choice := choices.pop()) and choice[1].type.is_float:
        builder = Builder(function, block, block.instructions.pop().loc)
        picked = builder.op(ops.select, *choice)
        builder.br(first.block, [a if a is b else picked for a, b in pairs])


def _ordering(choice: Sequence[Value]) -> str | None:
    """How a condition compares its first arm with its second, if one is a plain bound."""
    condition, *arms = map(uncopied, choice)
    test = made_by(condition, ops.cmp)
    if test is None or test.attrs["predicate"] not in ops.SWAPPED or not any(map(_is_bound, arms)):
        return None
    predicate: str = test.attrs["predicate"]
    compared = list(map(uncopied, test.operands))
    if compared == arms:
        return predicate
    return ops.SWAPPED[predicate] if compared == arms[::-1] else None


def _is_bound(value: Value) -> bool:
    number = literal(value)
    return number is not None and (number == 0 or abs(number) > WIDEST_BAND)

"""`x if x > 0 else 0.0` is a kink in disguise. As a `max` it has a rule, and needs no remedy."""

from __future__ import annotations

from collections.abc import Sequence

from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block, Function, Value
from adsil.passes.autodiff.slopes.decisions import WIDEST_BAND
from adsil.passes.autodiff.slopes.formulas import Editor, detached, literal, made_by, uncopied
from adsil.passes.autodiff.terms import Term


def expose_kinks(function: Function) -> None:
    """No value changes, not even a NaN or the sign of a 0."""
    for block in function.blocks:
        _select_for_branch(function, block)
    code, editor = list(function.instructions()), Editor(function)
    taken = {uncopied(i.operands[1]) for i in code if i.op is ops.sub}
    for select in (i for i in code if i.op is ops.select and i.result.type.is_float):
        predicate = _ordering(select.operands)
        if predicate is None:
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


def _select_for_branch(function: Function, block: Block) -> None:
    """Where both ways lead straight to one block, and differ only by such a choice."""
    branch = block.terminator
    if branch.op is not ops.cond_br or branch.edges[0].block is not branch.edges[1].block:
        return
    first, second = branch.edges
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

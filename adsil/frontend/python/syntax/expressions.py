"""Expressions. One that is refused is noted and gives BAD, so that the rest can be checked."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from adsil.frontend.core import flow, text
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.control import Target
from adsil.frontend.core.exceptions import throw
from adsil.frontend.core.flow import branch, join, negate, split, usable
from adsil.frontend.core.functions import Closure
from adsil.frontend.core.refusals import deferring
from adsil.frontend.core.values import BAD, Choice, Marker, PathEnded, PyValue, Refusal, Unusable
from adsil.frontend.python.objects import (
    construction,
    containers,
    dicts,
    formatting,
    iteration,
    operators,
)
from adsil.frontend.python.objects.attributes import MethodOfChoice
from adsil.frontend.python.objects.iteration import mapping_entries
from adsil.frontend.python.objects.signatures import signature_of
from adsil.frontend.python.syntax import generators, variables
from adsil.frontend.python.syntax.variables import implicit_super

OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Mod: "mod"},
    **{ast.FloorDiv: "floordiv", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and"},
    **{ast.BitOr: "or", ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
}


def evaluate(ctx: Context, node: Any) -> PyValue:
    try:
        return _HANDLERS[type(node)](ctx, node)
    except Refusal as refusal:
        if ctx.position.activation.scope is None:
            raise  # in library code, the whole call is refused
        ctx.report(refusal)
        return BAD


def _constant(ctx: Context, node: ast.Constant) -> PyValue:
    return Complex.of(node.value) if type(node.value) is complex else node.value


def _name(ctx: Context, node: ast.Name) -> PyValue:
    value = ctx.position.activation.slots.get(node.id)
    if value is not None and type(value) not in (Choice, Unusable, Marker, variables.Box):
        return value
    ctx.locate(node)
    return variables.load(ctx, node.id)


def _binary(ctx: Context, node: ast.BinOp) -> PyValue:
    chain = [node]  # a long sum leans to the left, and must not use up the stack
    while type(chain[-1].left) is ast.BinOp:
        chain.append(chain[-1].left)
    value = evaluate(ctx, chain[-1].left)
    for link in reversed(chain):
        value = _link(ctx, value, link)
    return value


def _link(ctx: Context, left: PyValue, node: ast.BinOp) -> PyValue:
    right = evaluate(ctx, node.right)
    ctx.locate(node)
    return ctx.binary(OPERATORS[type(node.op)], left, right)


def _unary(ctx: Context, node: ast.UnaryOp) -> PyValue:
    operand = evaluate(ctx, node.operand)
    ctx.locate(node)
    if type(node.op) is ast.Not:
        return negate(ctx, operand)
    return operators.unary(ctx, OPERATORS[type(node.op)], operand)


def _boolean(ctx: Context, node: ast.BoolOp, first: int = 0) -> PyValue:
    value = evaluate(ctx, node.values[first])
    if first == len(node.values) - 1:
        return value
    ctx.locate(node.values[first])
    sides = (lambda: _boolean(ctx, node, first + 1)), (lambda: usable(ctx, value))
    return branch(ctx, value, *(sides if type(node.op) is ast.And else sides[::-1]))


def _compare(ctx: Context, node: ast.Compare) -> PyValue:
    def link(left: PyValue, position: int) -> PyValue:
        right, kind = evaluate(ctx, node.comparators[position]), type(node.ops[position])
        ctx.locate(node)
        if kind in OPERATORS:
            result = ctx.binary(OPERATORS[kind], left, right)
        else:
            is_identity = kind is ast.Is or kind is ast.IsNot
            result = (
                operators.identical(ctx, left, right)
                if is_identity
                else containers.contains(ctx, right, left)
            )
            result = result if kind is ast.Is or kind is ast.In else negate(ctx, result)
        if position == len(node.ops) - 1:
            return result
        return branch(ctx, result, lambda: link(right, position + 1), lambda: result)

    return link(evaluate(ctx, node.left), 0)


def condition(ctx: Context, node: Any, if_true: Target, if_false: Target) -> None:
    """End the current path with jumps that depend on an expression's truth."""
    try:
        if type(node) is ast.UnaryOp and type(node.op) is ast.Not:
            condition(ctx, node.operand, if_false, if_true)
        elif type(node) is ast.BoolOp:
            for operand in node.values[:-1]:
                rest = Target(ctx)
                sides = (rest, if_false) if type(node.op) is ast.And else (if_true, rest)
                condition(ctx, operand, *sides)
                join(ctx, rest)
            condition(ctx, node.values[-1], if_true, if_false)
        else:
            flow.fork(ctx, deferring(ctx, partial(_truth, ctx, node)), if_true, if_false)
    except PathEnded:
        pass


def _truth(ctx: Context, node: Any) -> PyValue:
    value = evaluate(ctx, node)
    ctx.locate(node)
    try:
        return ctx.truth(value)
    except Refusal as refusal:
        ctx.report(refusal)
        return BAD


def _conditional(ctx: Context, node: ast.IfExp) -> PyValue:
    sides, after = (Target(ctx), Target(ctx)), Target(ctx)
    condition(ctx, node.test, *sides)
    for side, part in zip(sides, (node.body, node.orelse), strict=True):
        if side.exits:
            with after:
                join(ctx, side)
                after.take(deferring(ctx, partial(evaluate, ctx, part)))
    ctx.locate(node)
    return usable(ctx, join(ctx, after))


def _attribute(ctx: Context, node: ast.Attribute) -> PyValue:
    return _attribute_of(ctx, node, evaluate(ctx, node.value))


def _attribute_of(ctx: Context, node: ast.Attribute, owner: PyValue) -> PyValue:
    ctx.locate(node)
    return ctx.getattr(owner, ctx.position.activation.source.attribute(node.attr))


def _subscript(ctx: Context, node: ast.Subscript) -> PyValue:
    whole, index = evaluate(ctx, node.value), evaluate(ctx, node.slice)
    ctx.locate(node)
    return containers.get_item(ctx, whole, index)


def _slice(ctx: Context, node: ast.Slice) -> PyValue:
    start, stop = (part and evaluate(ctx, part) for part in (node.lower, node.upper))
    if isinstance(node.step, ast.Constant):  # even an imaginary one, as in np.r_[0:1:50j]
        return slice(start, stop, node.step.value)
    return slice(start, stop, node.step and evaluate(ctx, node.step))


def _arguments(ctx: Context, nodes: Sequence[PyValue]) -> list[PyValue] | None:
    """None if it cannot be told how many there are."""
    values, is_known = [], True
    for node in nodes:
        if type(node) is not ast.Starred:
            values.append(evaluate(ctx, node))
        elif (iterable := evaluate(ctx, node.value)) is BAD:
            is_known = False
        else:
            ctx.locate(node)
            if type(iterable) is Choice:
                iterable = split(ctx, iterable, lambda one: tuple(iteration.counted(ctx, one)))
            if type(iterable) is Choice:
                raise Refusal("how many items this has depends on the path taken")
            values += iteration.counted(ctx, iterable)
    return values if is_known else None


def _callee(ctx: Context, node: Any) -> PyValue:
    if type(node) is not ast.Attribute:
        return evaluate(ctx, node)
    owner = evaluate(ctx, node.value)
    if type(owner) is Choice:
        return MethodOfChoice(owner, ctx.position.activation.source.attribute(node.attr))
    return _attribute_of(ctx, node, owner)


def _call(ctx: Context, node: ast.Call) -> PyValue:
    target = _callee(ctx, node.func)
    if target is zip and [type(given) for given in (*node.args, *node.keywords)] == [ast.Starred]:
        rows = evaluate(ctx, node.args[0].value)  # type: ignore[attr-defined]
        ctx.locate(node)
        return ctx.call(iteration.transposed, [rows])
    args = _arguments(ctx, node.args)
    kwargs: dict[Any, Any] = {}
    for keyword in node.keywords:
        value = evaluate(ctx, keyword.value)
        if keyword.arg is None and value is BAD:
            return BAD
        ctx.locate(keyword)
        given = {keyword.arg: value} if keyword.arg else mapping_entries(ctx, value)
        for name in given.keys() & kwargs.keys():
            throw(ctx, TypeError, f"got multiple values for keyword argument '{name}'")
        kwargs.update(given)
    ctx.locate(node)
    if target is super and not args:
        return implicit_super(ctx)
    return BAD if args is None else ctx.call(target, args, kwargs)


def _sequence(ctx: Context, node: ast.Tuple | ast.List) -> PyValue:
    if not any(type(part) is ast.Starred for part in node.elts):
        values = [evaluate(ctx, part) for part in node.elts]
        if type(node) is ast.Tuple:
            return tuple(values)
        ctx.locate(node)
        return construction.make(ctx, list, values)
    ctx.locate(node)
    made = construction.make(ctx, list, ())
    for part in node.elts:
        is_many = type(part) is ast.Starred
        value = evaluate(ctx, part.value if is_many else part)  # type: ignore[attr-defined]
        ctx.locate(part)
        if is_many and type(node) is ast.Tuple:
            value = ctx.call(tuple, [value])
        if ctx.call(list.extend if is_many else list.append, [made, value]) is BAD:
            return BAD
    return ctx.call(tuple, [made]) if type(node) is ast.Tuple else made


def _set(ctx: Context, node: ast.Set) -> PyValue:
    values = _arguments(ctx, node.elts)
    ctx.locate(node)
    if values is None:
        return BAD
    return ctx.call(set, [_folded_set(ctx, node, values) or tuple(values)])


def _folded_set(ctx: Context, node: ast.Set, values: Sequence[PyValue]) -> frozenset[Any] | None:
    """The constant that CPython makes of a set of literals, whose order a saved file can change."""
    is_literal = all(isinstance(item, ast.Constant | ast.UnaryOp) for item in node.elts)
    if len(values) < 3 or not is_literal or not all(type(value) is int for value in values):
        return None
    constants: list[Any] = [ctx.position.activation.home.__code__]
    for constant in constants:
        constants += getattr(constant, "co_consts", ())
    for found in (c for c in constants if type(c) is frozenset and c == frozenset(values)):
        if all(type(item) is int for item in found):
            ctx.reads.fixed[id(found)] = found
            return found
    return None


def _dict(ctx: Context, node: ast.Dict) -> PyValue:
    pairs: list[tuple[Any, Any]] = []
    for key, value in zip(node.keys, node.values, strict=True):
        if key is not None:
            pairs.append((evaluate(ctx, key), evaluate(ctx, value)))
        elif (mapping := evaluate(ctx, value)) is BAD:
            return BAD
        else:
            pairs += mapping_entries(ctx, mapping).items()
    ctx.locate(node)
    if all(type(key) in (str, int) for key, _ in pairs):
        return construction.make(ctx, dict, dict(pairs))
    made = construction.make(ctx, dict, {})
    for pair in pairs:
        dicts.store(ctx, made, *pair)
    return made


def _comprehension(ctx: Context, node: Any) -> PyValue:
    items = evaluate(ctx, node.generators[0].iter)
    ctx.locate(node)
    if any(clause.is_async for clause in node.generators):
        raise Refusal("cannot compile asynchronous code")
    generator = generators.comprehension(ctx, node, items)
    if type(node) is ast.GeneratorExp:
        return generator
    refusals = len(ctx.diagnostics)
    cls = {ast.ListComp: list, ast.SetComp: set, ast.DictComp: dict}[type(node)]
    made = ctx.call(cls, [generator])
    return BAD if items is BAD or len(ctx.diagnostics) > refusals else made


def function(ctx: Context, node: Any) -> Closure:
    """The function that a `def` or a `lambda` makes."""
    activation, given = ctx.position.activation, node.args
    source = activation.source.inner(node)
    positional = signature_of(source).positional
    named = [
        *zip(positional[len(positional) - len(given.defaults) :], given.defaults, strict=True),
        *zip((arg.arg for arg in given.kwonlyargs), given.kw_defaults, strict=True),
    ]
    defaults = {name: evaluate(ctx, default) for name, default in named if default}
    parent: Any = activation
    while parent and not source.scope.free & {*parent.source.scope.bits}:
        parent = parent.parent
    return Closure(source, parent, activation.home, defaults, ctx.builder.block)


def _joined(ctx: Context, node: ast.JoinedStr) -> PyValue:
    return text.concatenate(ctx, [evaluate(ctx, part) for part in node.values])


def _formatted(ctx: Context, node: ast.FormattedValue) -> PyValue:
    value = evaluate(ctx, node.value)
    spec = ctx.constant(evaluate(ctx, node.format_spec), "a format") if node.format_spec else ""
    return formatting.formatted(
        ctx, value, chr(node.conversion) if node.conversion > 0 else "", spec
    )


def _named(ctx: Context, node: ast.NamedExpr) -> PyValue:
    value = evaluate(ctx, node.value)
    ctx.locate(node.target)
    variables.store(ctx, node.target.id, value)
    return variables.load(ctx, node.target.id)


def _refuse(message: str, help: str) -> Callable[[Context, Any], Any]:
    def refuse(ctx: Context, node: Any) -> PyValue:
        ctx.locate(node)
        raise Refusal(message, help)

    return refuse


_USED_YIELD = _refuse("cannot use the value of `yield`", "make it a statement of its own")
_HANDLERS: dict[type, Callable[[Context, Any], Any]] = {
    ast.Constant: _constant,
    ast.Name: _name,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.Compare: _compare,
    ast.IfExp: _conditional,
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.Call: _call,
    ast.Tuple: _sequence,
    ast.List: _sequence,
    ast.Set: _set,
    ast.Dict: _dict,
    ast.ListComp: _comprehension,
    ast.SetComp: _comprehension,
    ast.DictComp: _comprehension,
    ast.GeneratorExp: _comprehension,
    ast.Lambda: function,
    ast.JoinedStr: _joined,
    ast.FormattedValue: _formatted,
    ast.NamedExpr: _named,
    ast.Yield: _USED_YIELD,
    ast.YieldFrom: _USED_YIELD,
}

"""Assignment and deletion: of names, attributes, subscripts and target lists."""

from __future__ import annotations

import ast
from typing import Any

from adsil.frontend.core.context import Context
from adsil.frontend.core.values import UNBOUND, PyValue
from adsil.frontend.python.objects import attributes, containers, iteration, operators
from adsil.frontend.python.syntax import expressions, variables
from adsil.ir import ops


def assign(ctx: Context, target: Any, value: PyValue) -> None:
    """With UNBOUND, this deletes."""
    cls = type(target)
    if cls is ast.Name:
        ctx.locate(target)
        variables.store(ctx, target.id, value)
    elif cls is ast.Subscript:
        whole, index = (
            expressions.evaluate(ctx, target.value),
            expressions.evaluate(ctx, target.slice),
        )
        ctx.locate(target)
        containers.delete_item(ctx, whole, index) if value is UNBOUND else containers.set_item(
            ctx, whole, index, value
        )
    elif cls is ast.Attribute:
        whole = expressions.evaluate(ctx, target.value)
        ctx.locate(target)
        attributes.set_attribute(
            ctx, whole, ctx.position.activation.source.attribute(target.attr), value
        )
    else:
        parts = target.elts
        star = next((k for k, part in enumerate(parts) if type(part) is ast.Starred), None)
        counts = (len(parts), None) if star is None else (star, len(parts) - star - 1)
        ctx.locate(target)
        items = [value] * len(parts) if value is UNBOUND else iteration.unpack(ctx, value, *counts)
        for part, item in zip(parts, items, strict=True):
            assign(ctx, part.value if type(part) is ast.Starred else part, item)


def assign_statement(ctx: Context, node: ast.Assign) -> None:
    value = expressions.evaluate(ctx, node.value)
    for target in node.targets:
        assign(ctx, target, value)


def annotated_statement(ctx: Context, node: ast.AnnAssign) -> None:
    if node.value is not None:
        assign(ctx, node.target, expressions.evaluate(ctx, node.value))


def augmented_statement(ctx: Context, node: ast.AugAssign) -> None:
    target = node.target

    def updated(old: PyValue) -> PyValue:
        operand = expressions.evaluate(ctx, node.value)
        ctx.locate(node)
        return operators.inplace(ctx, expressions.OPERATORS[type(node.op)], old, operand)

    if isinstance(target, ast.Name):
        assign(ctx, target, updated(expressions.evaluate(ctx, target)))
        return
    whole = expressions.evaluate(ctx, target.value)
    if isinstance(target, ast.Attribute):
        name = ctx.position.activation.source.attribute(target.attr)
        ctx.locate(target)
        attributes.set_attribute(ctx, whole, name, updated(ctx.getattr(whole, name)))
        return
    index = expressions.evaluate(ctx, target.slice)
    ctx.locate(target)
    old = containers.get_item(ctx, whole, index)
    new = updated(old)
    if new is not old or not _is_view(whole, index, old):
        containers.set_item(ctx, whole, index, new)


def _is_view(whole: Any, index: Any, part: Any) -> bool:
    """Whether `part`, which is `whole[index]`, is an array that shares the whole's memory."""
    parts = index if type(index) is tuple else (index,)
    is_basic = not any(hasattr(p, "rank") or hasattr(p, "cls") or type(p) is tuple for p in parts)
    if not (is_basic and hasattr(whole, "rank") and hasattr(part, "rank")):
        return False
    source = part.value.definition
    return part.value is whole.value or (source is not None and source.op is ops.view)


def del_statement(ctx: Context, node: ast.Delete) -> None:
    for target in node.targets:
        if type(target) is ast.Name:
            expressions.evaluate(ctx, target)
        assign(ctx, target, UNBOUND)

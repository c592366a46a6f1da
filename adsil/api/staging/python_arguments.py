"""A call's function and arguments, packed for Python to rebuild. Arrays and lists go as copies."""

from __future__ import annotations

import ast
import gc
from collections.abc import Iterator, MappingView
from functools import cached_property
from types import CodeType
from typing import Any

import numpy as np

from adsil.api.staging.generator_items import items_recipe
from adsil.api.staging.packing import Packer, Place
from adsil.api.staging.sealed import Opaque
from adsil.api.staging.stale_fields import refuse_stale_fields
from adsil.frontend.core.attempt import Part
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import MakeError, Raised
from adsil.frontend.core.functions import Bound, Closure
from adsil.frontend.core.opaque import Held, PythonMethod, Request
from adsil.frontend.core.registry import seen_as
from adsil.frontend.core.sources import has_source
from adsil.frontend.core.text import Text
from adsil.frontend.core.values import (
    UNBOUND,
    Refusal,
    Scalar,
    Staged,
    is_constant,
    kind_of,
    python_type,
)
from adsil.frontend.python.objects import iteration, sequences
from adsil.frontend.python.syntax.generators import Generator
from adsil.frontend.python.syntax.variables import captured_value
from adsil.ir import ops
from adsil.runtime import treedefs, trees
from adsil.runtime.python_calls import make_function, make_method
from adsil.runtime.treedefs import TreeDef


class CallPacker(Packer):
    """Notes the real `objects` that it meets, and the `held` ones by their place among the values.

    `messages` are the places of the values that reach Python only as text.
    """

    def __init__(self, ctx: Context, request: Request) -> None:
        super().__init__(ctx, share=False)
        self.objects: list[Any] = []
        self.held: dict[int, Held] = {}
        self.messages: set[int] = set()
        self.has_functions = False
        self._closures: list[Closure] = []
        function = self.add(request.function, "the function")
        callees, self.objects = self.objects, []
        given = self.add((*request.args, *request.kwargs.values()), "an argument")
        self._refuse_stale_objects()
        refuse_stale_fields(ctx, [*callees, *self.objects])
        self.finish(treedefs.tuple_of([function, given, treedefs.Constant(tuple(request.kwargs))]))

    def _refuse_stale_objects(self) -> None:
        """Python sees a change to a global only when the call is over."""
        changes = self.ctx.attempt.plan.changes.values()
        changed = {id(change.holder) for change in changes if not _fills_a_cache(*change)}
        for thing in trees.reachable(self.objects) if changed else ():
            viewed = gc.get_referents(thing) if isinstance(thing, MappingView) else ()
            if (
                not changed.isdisjoint(map(id, (thing, *viewed)))
                or has_source(thing)
                or self._closures
            ):
                message = "this runs in Python, which might not see a global that is changed here"
                raise Refusal(message, "pass it the values that it needs, and no function")

    def _visit(self, value: Any, place: Place) -> TreeDef:
        ctx, start = self.ctx, len(self.packed.values)
        if type(value) is Scalar and value.known is not None:
            value = value.known
        if getattr(value, "is_outer", False):
            value = ctx.reads.fixed.get(id(value), value)
        if any((id(value), part) in ctx.reads.copies for part in Part):
            value = ctx.view(value)
        if type(value) is Held:
            self.held[start] = value
            self._put(value.value, value, place)
            definition: TreeDef = treedefs.Held(value.cls)
        elif is_constant(value) and type(value) is not tuple:
            self.objects.append(value)
            return treedefs.Constant(value)
        elif type(value) is Opaque:
            self.has_functions = True
            return treedefs.Constant(value)
        elif recipe := self._recipe(value):
            make, *parts = recipe
            return treedefs.Applied(make, tuple(self._visit(part, place) for part in parts))
        else:
            definition = super()._visit(value, place)
        if type(value) is Text or (type(value) is Held and value.cls is str):
            self.messages.update(range(start, len(self.packed.values)))
        return definition

    def _recipe(self, value: Any) -> tuple[Any, ...] | None:
        """A function that makes the value, and its arguments."""
        ctx, cls = self.ctx, seen_as(python_type(value))
        if type(value) is slice or type(value) is sequences.Range:
            return cls, value.start, value.stop, value.step
        if type(value) is Bound or type(value) is PythonMethod:
            self.has_functions = True
            return make_method, value.function, value.receiver
        if type(value) is Raised:
            return MakeError(cls), value.message
        if type(value) is Closure:
            return self._function(value)
        if isinstance(value, iteration.Iterator):
            is_generator = type(value) is Generator
            recipe = (
                items_recipe(ctx, value) if is_generator else (iter, iteration.listed(ctx, value))
            )
            ctx.state.write(value, iteration.POSITION, iteration.BUSY)  # Python may not take all
            return recipe
        if isinstance(value, Staged) and cls in (set, frozenset) and not kind_of(value):
            return cls, iteration.listed(ctx, value)
        return None

    def _function(self, closure: Closure) -> tuple[Any, ...]:
        if self._closures.count(closure) > 1 or not (recipe := function_recipe(self.ctx, closure)):
            message = "cannot give this function to code that runs in Python"
            raise Refusal(message, "define it outside, without `nonlocal` or recursion")
        self._closures.append(closure)
        self.has_functions = True
        return recipe

    def detach_messages(self) -> None:
        values = self.packed.values
        for position in self.messages:
            value = values[position]
            if value.type.is_float:
                values[position] = self.ctx.builder.op(ops.detach, value)

    def examples(self, hold: Any) -> list[Any] | None:
        """Flat values like those that the call will get, if there are any."""
        found: list[Any] = []
        for position, value in enumerate(self.packed.values):
            leaf = self.packed.leaves[position]
            if leaf is None and value.type.is_array:
                return None
            if position in self.held:
                found.append(hold(self.held[position].example))
            elif value.type.is_array:
                shape = [min(getattr(size, "value", 2), 8) for size in leaf.shape]
                found.append(np.ones(shape, value.type.scalar.numpy))
            else:
                found.append(getattr(value, "value", 1))
        return found


def function_recipe(ctx: Context, closure: Closure) -> tuple[Any, ...] | None:
    """What makes a real function of it, and the arguments for that."""
    node = closure.source.scope.node
    found = _code_of(node, closure.home.__code__)
    rebinds = any(type(inner) is ast.Nonlocal for inner in ast.walk(node))
    if found is None or rebinds or closure.attributes.keys() - {"__name__"}:
        return None
    path, code = found
    cells = {name: captured_value(ctx, closure.parent, name) for name in code.co_freevars}
    cells = {name: value for name, value in cells.items() if value is not UNBOUND}
    names = tuple(cells), tuple(closure.defaults)
    values = tuple(cells.values()), tuple(closure.defaults.values())
    return make_function, closure.home, path, *map(tuple, map(zip, names, values))


def _fills_a_cache(holder: object, key: object) -> bool:
    return type(key) is str and type(getattr(type(holder), key, None)) is cached_property


def _code_of(node: Any, home: CodeType) -> tuple[tuple[int, ...], CodeType] | None:
    """The code of a nested function, and the indices of the constants that lead to it."""

    def nested(code: CodeType, path: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], CodeType]]:
        for index, inner in enumerate(code.co_consts):
            if type(inner) is CodeType:
                yield (*path, index), inner
                yield from nested(inner, (*path, index))

    def lies_in_body(code: CodeType) -> bool:
        if type(node) is not ast.Lambda:
            return bool(code.co_firstlineno == min(d.lineno for d in (node, *node.decorator_list)))
        body = node.body
        start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        spans = [p for p in code.co_positions() if None not in p and p[2:] != (0, 0)]
        return bool(spans) and all(start <= (a, c) and (b, d) <= end for a, b, c, d in spans)

    name = getattr(node, "name", "<lambda>")
    return next((f for f in nested(home, ()) if f[1].co_name == name and lies_in_body(f[1])), None)

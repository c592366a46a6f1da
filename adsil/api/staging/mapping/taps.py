"""`id_tap` and `id_print` in compiled code.

A tapped float passes through memory of its own, whose shadow is the derivative that flows into it.
"""

from __future__ import annotations

from collections.abc import Iterator
from types import CodeType
from typing import Any

from adsil.api.staging.mapping.axes import environment, key_of
from adsil.api.staging.mapping.leaves import Leaf, flatten, in_memory, like
from adsil.api.staging.packing import parts
from adsil.frontend.arrays import Array
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.functions import Bound, Closure
from adsil.frontend.core.sources import is_ours
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import UNBOUND, Refusal, Scalar, Staged, python_type
from adsil.frontend.python.objects import construction, containers, outside
from adsil.ir import ops
from adsil.runtime import treedefs, trees
from adsil.runtime.taps.delivery import Inner, Method, Tap
from adsil.runtime.taps.printing import Printer
from adsil.runtime.treedefs import TreeDef


def id_tap(
    ctx: Context, tap: Any, x: Any, *, result: Any = None, tap_with_device: Any = False
) -> Any:
    function = _in_python(ctx, tap, "the tap")
    if not callable(function):
        raise Refusal("id_tap takes the tap first, and then the value")
    return _tap(ctx, function, x, result, bool(ctx.constant(tap_with_device, "tap_with_device")))


def id_print(
    ctx: Context, x: Any, *, output_stream: Any = None, threshold: Any = None, **labels: Any
) -> Any:
    printer = Printer(
        *ctx.builder.loc[:2],
        _in_python(ctx, output_stream, "output_stream"),
        ctx.constant(threshold, "threshold"),
        tuple((name, ctx.constant(label, f"the label {name}")) for name, label in labels.items()),
    )
    return _tap(ctx, printer, x, None, False)


def barrier_wait(ctx: Context) -> None:
    """Compiled code goes on from a tap only once it is delivered."""


def _tap(ctx: Context, function: Any, x: Any, result: Any, with_device: bool) -> Any:
    leaves, axes = list[Leaf](), environment(ctx)
    treedef = flatten(ctx, x, "the tapped value", leaves)
    is_held = list(_held(treedef, False)) if result is None else [False] * len(leaves)
    operands = [in_memory(ctx, leaf.value) for leaf in leaves]
    for n, leaf in enumerate(leaves):
        if isinstance(leaf.value, Array) and leaf.value.element.is_float and not is_held[n]:
            operands[n] = ctx.builder.op(ops.fork, operands[n])
    axes.taps += 1
    names = tuple((key_of(name), name) for name in axes.names)
    host = ctx.output.host(Tap(function, treedef, axes.taps, with_device, names))
    ctx.builder.emit(ops.tap, *operands, host=host)
    if result is not None:
        return result
    passed = []
    for (value, *_), memory in zip(leaves, operands, strict=True):
        if memory.type.is_float_array and isinstance(value, Array):
            value = value.replace(value=memory)
        elif memory.type.is_float_array:
            is_int = value.is_int if type(value) is Scalar else None
            value = like(ctx, value, memory)
            value.is_int = is_int
        passed.append(value)
    return _passed_on(ctx, x, treedef, iter(passed))


def _held(treedef: TreeDef, is_held: bool) -> Iterator[bool]:
    """For each leaf, whether something holds it that must go on holding that very array."""
    if isinstance(treedef, treedefs.Node):
        for child in treedef.children:
            yield from _held(child, is_held or trees.is_mutable(treedef.cls))
    else:
        yield from [is_held] * len(treedefs.leaves(treedef))


def _passed_on(ctx: Context, x: Any, treedef: TreeDef, leaves: Iterator[Any]) -> Any:
    """`x` with the tapped floats. Whatever compiled code can change stays the same object."""
    if not isinstance(treedef, treedefs.Node):
        own = [next(leaves) for _ in treedefs.leaves(treedef)]
        if isinstance(treedef, treedefs.Complex):
            return Complex(*own)
        return own[0] if isinstance(treedef, treedefs.Scalar | treedefs.Array) else x
    cls, keys, definitions = treedef.cls, treedef.keys, treedef.children
    old = parts(ctx, x) or {}
    new = {k: _passed_on(ctx, old[k], o, leaves) for k, o in zip(keys, definitions, strict=True)}
    changed = [key for key in keys if not _is_same(old[key], new[key])]
    can_change = isinstance(x, Store) and not x.is_outer and x.made_at >= ctx.output.unit.clock
    if changed and not (can_change and trees.is_mutable(cls)):
        return construction.make(ctx, cls, new, (ctx.position.site(), len(keys), cls))
    for key in changed:
        if cls in (list, *trees.DICTS):
            containers.set_item(ctx, x, key, new[key])
        else:
            ctx.call(object.__setattr__, [x, key, new[key]])
    return x


def _is_same(old: Any, new: Any) -> bool:
    return old is new or (isinstance(old, Array) and old.value is new.value)


def _in_python(ctx: Context, value: Any, what: str) -> Any:
    """What a staged callable, or something that it refers to, is to Python."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [_in_python(ctx, item, what) for item in value])
    if not isinstance(value, Staged):
        return value
    if type(value) is Closure:
        return _inner_function(ctx, value)
    if type(value) is Bound:
        function, receiver = (_in_python(ctx, v, what) for v in (value.function, value.receiver))
        return Method(function, receiver)
    if isinstance(value, Store) and value.is_outer:
        return ctx.reads.fixed[id(value)]
    if type(value) is Scalar and value.known is not None:
        return value.known
    raise Refusal(
        f"a tap runs in Python, and {what} belongs to compiled code",
        "tap numbers along with the value; reach a list or an object through a global or a closure",
    )


def _inner_function(ctx: Context, closure: Closure) -> Inner:
    path, code = _code_of(closure)
    variables = []
    for name in code.co_freevars:
        holder = closure.parent
        while holder is not None and name not in holder.slots:
            holder = holder.parent
        value = UNBOUND if holder is None else holder.slots[name]
        if value is UNBOUND:
            continue
        if value is closure or name in closure.source.scope.nonlocals:
            message = f"a tap that compiled code defines cannot assign or call '{name}'"
            raise Refusal(message, "define the tap outside the compiled function")
        if is_ours(closure.home) and python_type(value) is dict:  # a `partial`'s keywords
            pairs = tuple((outside.fields(ctx, value) or {}).items())
            variables.append((name, dict(_in_python(ctx, pairs, "one of its arguments"))))
        else:
            variables.append((name, _in_python(ctx, value, f"'{name}', which it uses,")))
    defaults = _in_python(ctx, tuple(closure.defaults.items()), "the default of a parameter")
    return Inner(closure.home, path, tuple(variables), defaults)


def _code_of(closure: Closure) -> tuple[tuple[int, ...], CodeType]:
    """The outermost code object of that name whose work all lies within the definition."""
    node = closure.source.scope.node
    start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    pending: list[tuple[tuple[int, ...], CodeType]] = [((), closure.home.__code__)]
    for path, code in pending:
        spots = [(line, left) for line, _, left, right in code.co_positions() if right]
        is_named = code.co_name == getattr(node, "name", "<lambda>")
        if path and is_named and spots and all(start <= spot <= end for spot in spots):
            return path, code
        inner = enumerate(code.co_consts)
        pending += [((*path, n), each) for n, each in inner if isinstance(each, CodeType)]
    raise Refusal("cannot find this tap's code", "define it outside the compiled function")

"""Symbolic sizes: what is known of them while a program is staged, and how shapes broadcast.

Sizes that cannot be proved equal are compared on the arguments at hand, and the answer is guarded.
So loops rarely need to allow for an axis that stretches, and new sizes still compile nothing new.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from adsil.frontend.arrays.integers import FALSE, TRUE, Integers
from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.exceptions import check
from adsil.frontend.core.values import scalar_of
from adsil.ir import ops
from adsil.ir.analysis.affine import Affine, AffineForms
from adsil.ir.build.builder import ONE, ZERO, Builder
from adsil.ir.module import Const, Instruction, Value, const
from adsil.ir.types import I1

Shape = tuple[Value, ...]

_MAX_REBUILT = 6  # the depth of a size that is computed again after a join
ARITHMETIC = frozenset(
    {ops.len_, ops.add, ops.sub, ops.mul, ops.floor_div, ops.min_, ops.max_, ops.cmp, ops.select}
)


class SizeFact:
    """A size as paths that join compare it: one path's fact equals another's if it serves both."""

    __slots__ = ("_sizes", "size")

    def __init__(self, sizes: Sizes, size: Value) -> None:
        self._sizes = sizes
        self.size = size

    @property
    def is_local(self) -> bool:
        return not isinstance(self.size, Const)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SizeFact) and self._sizes.serves_for(self.size, other.size)

    def __hash__(self) -> int:
        return 0

    def restore(self, ctx: Context) -> Value:
        """The size that all paths agreed on. Each may have computed it for itself."""
        return _computed_again(ctx.builder, sizes_of(ctx).simplest(self.size))


class Sizes(Integers):
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._forms = AffineForms(selects=True)
        self._equal: dict[Affine, Value] = {}  # by a guard, so true everywhere

    @property
    def has_equalities(self) -> bool:
        return bool(self._equal)

    def check(self, condition: Value, error: type[Exception], message: str, *values: Value) -> None:
        if condition is not TRUE:
            scalar = scalar_of
            check(self._ctx, scalar(condition), error, message, *map(scalar, values))

    def simplest(self, size: Value) -> Value:
        """The literal that a size is known to be, or else the size."""
        number = None if isinstance(size, Const) else self._form(size).number
        return size if number is None else const(number)

    def same(self, a: Value, b: Value) -> bool:
        return a is b or self._form(a) == self._form(b)

    def same_shape(self, a: Sequence[Value], b: Sequence[Value]) -> bool:
        return len(a) == len(b) and all(map(self.same, a, b))

    def guarded_equal(self, a: Value, b: Value) -> bool | None:
        """Whether two sizes are equal, for these arguments; None if that depends on data."""
        if self.same(a, b):
            return True
        a, b = self.simplest(a), self.simplest(b)
        if isinstance(a, Const) and isinstance(b, Const):
            return False
        test = Instruction(ops.cmp, [a, b], (I1,), self.builder.loc, {"predicate": "eq"})
        answer = self._ctx.known(test.result)
        if answer:
            plain, other = sorted(map(self._plainest, (a, b)), key=_complexity)
            self._equal[self._forms.of(other)] = plain
        return None if answer is None else bool(answer)

    def equal(self, a: Value, b: Value) -> Value:
        """The condition that two sizes are equal, where it is an error if they are not."""
        answer = self.guarded_equal(a, b)
        return self.cmp("eq", a, b) if answer is None else const(answer)

    def less(self, size: Value, count: int) -> Value:
        """`max(size - count, 0)`, in one form however many steps it is reached by."""
        clamp = size.definition
        if count and clamp is not None and clamp.op is ops.max_ and clamp.operands[1] is ZERO:
            size = clamp.operands[0]
        return self.max(self.sub(size, count), 0) if count else size

    def is_count(self, size: Value, depth: int = _MAX_REBUILT) -> bool:
        """Whether an integer is plainly not negative."""
        source = size.definition
        if source is None or not depth:
            return isinstance(size, Const) and size.value >= 0
        counts = (self.is_count(operand, depth - 1) for operand in source.operands)
        if source.op in (ops.add, ops.mul, ops.min_, ops.floor_div, ops.copy):
            return all(counts)
        return source.op is ops.len_ or (source.op is ops.max_ and any(counts))

    def quotient(self, total: Value, part: Value) -> Value:
        """`total // part`, or anything if `part` is 0."""
        source = total.definition
        if source is not None and source.op is ops.mul:
            for factor, other in (source.operands, source.operands[::-1]):
                if self.same(factor, part):
                    return other
        return self.div(total, self.max(part, 1))

    def broadcast(self, shapes: Sequence[Shape], error: type[Exception] = ValueError) -> Shape:
        """The shape that these stretch to; an error if there is none."""
        rank = max(map(len, shapes), default=0)
        result, fits = [], TRUE
        for axis in range(-rank, 0):
            size, *others = (self.simplest(shape[axis]) for shape in shapes if len(shape) >= -axis)
            for other in others:
                size, agree = self._broadcast_pair(size, other)
                fits = self.both(fits, agree)
            result.append(size)
        if fits is not TRUE:
            spelled = " ".join(map(spell, shapes))
            message = f"operands could not be broadcast together with shapes {spelled}"
            self.check(fits, error, message, *(size for shape in shapes for size in shape))
        return tuple(result)

    def require_fit(self, shape: Shape, target: Shape, message: str) -> None:
        """ValueError unless `shape` stretches to `target`. The message has a `{}` for each."""
        padded = (ONE,) * (len(shape) - len(target)) + target
        fits = TRUE
        for size, wanted in zip(reversed(shape), reversed(padded), strict=False):
            fits = self.both(fits, self._stretches(size, wanted))
        self.check(fits, ValueError, message.format(spell(shape), spell(target)), *shape, *target)

    def step(self, size: Value, target: Value) -> Value:
        """How far an axis moves for each step along the axis that it is stretched to."""
        if self.same(size, target):
            return ONE
        size = self.simplest(size)
        if isinstance(size, Const):
            return ZERO if size is ONE else ONE
        return self.select(self.cmp("eq", size, target), 1, 0)

    def fact(self, size: Value) -> SizeFact:
        return SizeFact(self, self.simplest(size))

    def serves_for(self, a: Value, b: Value) -> bool:
        """Whether `a` equals `b`, and can be computed again wherever `b` can."""
        if a is b:
            return True
        a, b = self.simplest(a), self.simplest(b)
        params = self._ctx.function.params
        is_available = all(source in params for source in _sources(a) - _sources(b))
        return is_available and bool(self.guarded_equal(a, b))

    def settled(self, builder: Builder, size: Value) -> Value:
        """The size in the plainest terms that guards allow, once the function is complete."""
        plain = self.simplest(self._plainest(size))
        if plain is size or not all(s in builder.function.params for s in _sources(plain)):
            return size
        return _computed_again(builder, plain)

    def _broadcast_pair(self, a: Value, b: Value) -> tuple[Value, Value]:
        if a is ONE or b is ONE:
            return (b if a is ONE else a), TRUE
        equal = self.guarded_equal(a, b)
        if equal:
            return self.simplest(a), TRUE
        if isinstance(a, Const) or isinstance(b, Const):
            fixed, other = (a, b) if isinstance(a, Const) else (b, a)
            return fixed, self._stretches(other, fixed)
        if equal is not None:
            if self.guarded_equal(b, ONE):
                return a, TRUE
            return b, const(bool(self.guarded_equal(a, ONE)))
        size = self.select(self.cmp("eq", a, 1), b, a)
        return size, self.either(self.cmp("eq", b, size), self.cmp("eq", b, 1))

    def _stretches(self, size: Value, target: Value) -> Value:
        if self.simplest(size) is ONE:
            return TRUE
        equal = self.guarded_equal(size, target)
        if equal is None:
            return self.either(self.cmp("eq", size, target), self.cmp("eq", size, 1))
        return TRUE if equal or self.guarded_equal(size, ONE) else FALSE

    def _plainest(self, size: Value) -> Value:
        while (plainer := self._equal.get(self._forms.of(size))) is not None:
            size = plainer
        return size

    def _form(self, size: Value) -> Affine:
        return self._forms.of(self._plainest(size))


def _is_arithmetic(value: Value, depth: int) -> bool:
    source = value.definition
    return bool(depth and source and source.op in ARITHMETIC and not value.type.is_float)


def _sources(value: Value, depth: int = _MAX_REBUILT) -> set[Value]:
    """What a size is computed from."""
    if value.definition is None or not _is_arithmetic(value, depth):
        return set() if isinstance(value, Const) else {value}
    return set().union(*(_sources(operand, depth - 1) for operand in value.definition.operands))


def _computed_again(builder: Builder, value: Value, depth: int = _MAX_REBUILT) -> Value:
    source = value.definition
    if source is None or not _is_arithmetic(value, depth):
        return value
    operands = [_computed_again(builder, operand, depth - 1) for operand in source.operands]
    return builder.op(source.op, *operands, **source.attrs)


def _complexity(size: Value) -> int:
    if size.definition is None:
        return 0 if isinstance(size, Const) else 2
    return 1 if size.definition.op is ops.len_ else 3


_sizes = Local(Sizes)


def sizes_of(ctx: Context) -> Sizes:
    sizes = _sizes(ctx)
    sizes.builder = ctx.builder
    return sizes


def spell(shape: Sequence[Any]) -> str:
    """A pattern that prints a shape as NumPy's errors do."""
    return "({},)" if len(shape) == 1 else f"({','.join(['{}'] * len(shape))})"

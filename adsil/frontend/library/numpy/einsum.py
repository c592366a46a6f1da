"""`np.einsum`. The compiler plans it from the subscripts, as products of two operands at a time."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

from adsil.frontend.arrays.primitives import require_equal, strided
from adsil.frontend.core.registry import replaces
from adsil.frontend.core.values import Refusal
from adsil.frontend.library.numpy.rearranging import steps_along
from adsil.frontend.library.primitives import Array, Shape, at_compile_time

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
_FIRST_DOTTED = 0x100  # the axes that `...` stands for get labels of their own, from here


class Step(NamedTuple):
    """How the product so far takes in one more operand."""

    left: str
    right: str
    kept: str


def _spelled_out(term: str, dotted: int) -> str:
    return term.replace("...", "".join(chr(_FIRST_DOTTED + k) for k in reversed(range(dotted))))


def _parse(subscripts: str, ranks: Shape) -> tuple[list[str], str]:
    """A label for each axis of each operand, and of the result."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(ranks) or not all(map(_TERM.fullmatch, [*terms, output])):
        raise ValueError(f"the subscripts {subscripts!r} do not describe {len(ranks)} operands")
    dotted = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    labels = list(map(_spelled_out, terms, dotted))
    if tuple(map(len, labels)) != ranks:
        raise ValueError(f"the subscripts {subscripts!r} do not fit operands of ranks {ranks}")
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    result = _spelled_out(output, max(dotted))
    fits = len(set(result)) == len(result) and set(result) <= set("".join(labels))
    if not fits or (max(dotted) and "..." not in output):
        raise ValueError(f"the output subscripts of {subscripts!r} do not follow from its inputs")
    return labels, result


@at_compile_time
def _plan(subscripts: str, ranks: Shape) -> tuple[str, tuple[Step, ...], str]:
    terms, result = _parse(subscripts, ranks)
    steps, so_far = [], terms[0]
    for k in range(1, len(terms)):
        needed = result + "".join(terms[k + 1 :])
        kept = "".join(c for c in _distinct(result + so_far + terms[k]) if c in needed)
        kept = "".join(c for c in kept if c in so_far + terms[k])
        steps.append(Step(so_far, terms[k], kept))
        so_far = kept
    return so_far, tuple(steps), result


@at_compile_time
def _distinct(labels: str) -> str:
    return "".join(dict.fromkeys(labels))


@at_compile_time
def _groups(labels: str, wanted: str) -> tuple[Shape, ...]:
    """For each wanted label, the axes that carry it."""
    return tuple(tuple(k for k, c in enumerate(labels) if c == label) for label in wanted)


@at_compile_time
def _as_matrix_product(left: str, right: str, kept: str) -> tuple[Any, str] | None:
    """The axes for `tensordot` and its result's labels, if that does the step."""
    shared = [c for c in left if c in right]
    free = "".join(c for c in left + right if c not in shared)
    plain = _distinct(left) == left and _distinct(right) == right and sorted(free) == sorted(kept)
    if not (plain and 0 < len(shared) < min(len(left), len(right))):
        return None
    return (tuple(map(left.index, shared)), tuple(map(right.index, shared))), free


def _aligned(a: Array, labels: str, wanted: str) -> Array:
    """A view with an axis for each wanted label: a diagonal if repeated, of size 1 if missing."""
    groups = _groups(labels, wanted)
    shape = tuple([_common_size(a, group) for group in groups])
    return strided(a, (0,) * a.ndim, shape, steps_along(groups, a.ndim))


def _common_size(a: Array, axes: Shape) -> int:
    if len(axes) > 1:
        message = "dimensions for a repeated subscript don't match ({} != {})"
        require_equal(a.shape[axes[0]], _common_size(a, axes[1:]), message)
    return a.shape[axes[0]] if axes else 1


def _summed(a: Array, kept: int) -> Array:
    """The sum over all but the first axes."""
    return a if kept == a.ndim else np.sum(a, axis=tuple(range(kept, a.ndim)), dtype=a.dtype)


def _contract(a: Array, operands: tuple[Array, ...], steps: tuple[Step, ...]) -> Array:
    if not steps:
        return a
    left, right, kept = steps[0]
    matrices = _as_matrix_product(left, right, kept)
    if matrices is None:
        labels = _distinct(kept + left + right)
        terms = _aligned(a, left, labels) * _aligned(operands[0], right, labels)
        product = np.asarray(_summed(terms, len(kept)))
    else:
        product = _aligned(np.tensordot(a, operands[0], matrices[0]), matrices[1], kept)
    return _contract(product, operands[1:], steps[1:])


@replaces(np.einsum)
def einsum(subscripts: str, /, *operands: Array, optimize: Any = False) -> Array:
    """`optimize` only ever chooses an order of summation, and the order here is left to right."""
    if not isinstance(subscripts, str):
        raise Refusal("np.einsum needs its subscripts as a string", "write 'ij,jk->ik', say")
    given = tuple([np.asarray(operand) for operand in operands])
    dtype = np.result_type(*given)
    arrays = tuple([np.asarray(a, dtype=dtype) for a in given])
    labels, steps, result = _plan(subscripts, tuple([a.ndim for a in arrays]))
    product = _contract(arrays[0], arrays[1:], steps)
    if labels != result:
        product = _summed(_aligned(product, labels, _distinct(result + labels)), len(result))
    return product if result else np.asarray(product)[()]

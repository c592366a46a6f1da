"""What the library may use beyond NumPy's own names.

Each function's body says what it means, and runs as plain Python. The compiler knows them all and
never reads these bodies.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def elementwise(function: Callable[..., Any], *operands: Any) -> Any:
    """A pure function of NumPy scalars, over operands that broadcast. It fuses like a ufunc."""
    arrays = np.broadcast_arrays(*operands)
    return tabulate(arrays[0].shape, lambda *index: function(*(a[index] for a in arrays)))[()]


def tabulate(shape: Sequence[int], function: Callable[..., Any]) -> Any:
    """A new array of `function(i, j, ...)`, which writes nothing. It fuses into its reader."""
    return np.array([function(*index) for index in np.ndindex(*shape)]).reshape(shape)


def peek(array: Any, *index: int) -> Any:
    """`array[index]`, with no check: the caller promises that `0 <= i < len` on every axis."""
    return array[index]


def poke(array: Any, index: tuple[int, ...], value: Any) -> None:
    """`array[index] = value`, with the promise of `peek`."""
    array[index] = value


def strided(
    array: Any, origin: Sequence[int], shape: Sequence[int], steps: Sequence[Sequence[int]]
) -> Any:
    """The view whose element `j` is `array[origin + sum(j[k] * steps[k])]`, with no check."""
    corner = array[(*(slice(start, None) for start in origin), ...)]
    strides = [int(np.dot(step, array.strides)) for step in steps]
    return np.lib.stride_tricks.as_strided(corner, shape, strides)


def read_only(array: Any) -> Any:
    """A view through which a write raises ValueError."""
    view = array.view()
    view.flags.writeable = False
    return view


def refuse_complex(*values: Any) -> None:
    """Give up if one of these is complex. The caller's complex form is compiled, if it has one."""
    if any(map(np.iscomplexobj, values)):
        raise TypeError("this takes no complex numbers")


def known(number: Any) -> Any:
    """An int or bool as a compile-time constant. Another value of it compiles anew."""
    return number


def require_equal(size: int, other: int, message: str) -> None:
    """Raise `ValueError(message.format(size, other))` unless two sizes are equal."""
    if size != other:
        raise ValueError(message.format(size, other))

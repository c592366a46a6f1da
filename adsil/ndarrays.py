"""Questions about real arrays and numbers, which the front end and the run time answer alike."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from adsil.introspection import has_own_arithmetic
from adsil.ir.types import OF_NUMPY


def unsupported(value: object) -> str | None:
    """What an array or a number is, if it means more than its numbers can say."""
    if has_own_arithmetic(type(value)):
        return f"a {type(value).__name__}, whose arithmetic is its own"
    if not isinstance(value, np.ndarray | np.generic):
        return None
    is_array = isinstance(value, np.ndarray)
    if type(value) not in (np.ndarray, np.memmap, value.dtype.type):
        return f"a {type(value).__name__}, whose arithmetic is its own"
    if value.dtype.name in OF_NUMPY:
        return None
    return f"an array of {value.dtype}" if is_array else f"a {value.dtype.name}"


def is_complex(value: object) -> bool:
    """Whether this is a complex number or array that compiled code takes, as its two parts."""
    if type(value) is np.ndarray:
        return value.dtype in (np.complex128, np.complex64)
    return type(value) in (complex, np.complex128, np.complex64)


def order_of_parts(whole: np.ndarray[Any, Any]) -> str:
    """They are passed as copies in C order, which says nothing of any other layout."""
    return "C" if whole.flags.c_contiguous else "UNKNOWN"


def stride_order(array: np.ndarray[Any, Any]) -> str:
    """ "C" if its strides fall from the first axis to the last, "F" if they rise, else "SAME"."""
    strides = [abs(stride) for stride in array.strides]
    if array.flags.c_contiguous or all(a > b for a, b in pairwise(strides)):
        return "C"
    rise = all(0 < a < b for a, b in pairwise(strides))
    return "F" if array.flags.f_contiguous or rise else "SAME"

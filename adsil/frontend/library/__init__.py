"""`math`, NumPy and a little of SciPy, written in the subset over a few primitives.

Each module is one family, and registers its functions as it is imported. They also run as plain
Python, which is the quickest way to try one. A function's parameters are exactly the arguments
that it supports, in NumPy's order: the compiler refuses any other.
"""

import importlib

from adsil.frontend.registry import provide

_FAMILIES = (
    "math_elementary",
    "math_composite",
    "ufuncs",
    "pointwise",
    "creation",
    "joining",
    "rearranging",
    "selecting",
    "sorting",
    "statistics",
    "calculus",
    "polynomials",
    "products",
    "einsum",
    "applying",
    "linalg",
    "norms",
    "numeric_types",
)

for _family in _FAMILIES:
    importlib.import_module(f"{__name__}.{_family}")
provide("scipy.special", f"{__name__}.scipy_special")
provide("scipy.linalg", f"{__name__}.scipy_linalg")

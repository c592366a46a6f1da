"""`math`, NumPy and a little of SciPy, written in the subset over a few primitives.

Each module is one family, and registers its functions as it is imported. They also run as plain
Python, which is the quickest way to try one. A function's parameters are exactly the arguments
that it supports, in NumPy's order: the compiler refuses any other.
"""

from adsil.frontend.registry import provide

# The commonest come first, since each is imported only while a function has not been found.
_FAMILIES = """ufuncs math_composite pointwise creation joining rearranging norms products
    statistics calculus selecting sorting linalg einsum polynomials applying numeric_types"""

for _family in _FAMILIES.split():
    provide("numpy", f"{__name__}.{_family}")
provide("numpy.polynomial", f"{__name__}.series")
for _part in ("special", "linalg", "integrate", "stats"):
    provide(f"scipy.{_part}", f"{__name__}.scipy_{_part}")

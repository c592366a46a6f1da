"""`math`, NumPy and SciPy, written in the subset over a few primitives.

Each module is one family, and registers its functions as it is imported. They also run as plain
Python, which is the quickest way to try one. A function's parameters are exactly the arguments
that it supports, in NumPy's order: the compiler refuses any other.
"""

from adsil.frontend.core.registry import provide

# The commonest come first, since each is imported only while a function has not been found.
_FAMILIES = """numpy.ufuncs math.composite numpy.pointwise numpy.creation numpy.joining
    numpy.rearranging linalg.norms numpy.products numpy.statistics numpy.calculus numpy.selecting
    numpy.searching numpy.sorting linalg.functions numpy.einsum numpy.polynomials
    numpy.applying numpy.numeric_types numpy.complex_plane numpy.fourier linalg.eigen"""

provide("cmath", f"{__name__}.math.complex_math")
for _family in _FAMILIES.split():
    provide("numpy", f"{__name__}.{_family}")
provide("numpy.polynomial", f"{__name__}.numpy.series")
provide("scipy._lib._array_api", f"{__name__}.scipy.array_api")
provide("scipy.optimize.elementwise", "adsil.solvers.elementwise")
for _part, _solvers in [("optimize", "roots minima"), ("integrate", "quadrature ivp")]:
    for _family in _solvers.split():  # they use the transforms, so they lie above the API
        provide(f"scipy.{_part}", f"adsil.solvers.{_family}")
_SCIPY = """special.elementary special.evaluated linalg.dense linalg.banded linalg.equations
    linalg.spectral integrate interpolate.piecewise interpolate.bsplines interpolate.tables
    stats.univariate stats.multivariate stats.summaries sparse.building signal fft ndimage"""
for _family in _SCIPY.split():
    provide(f"scipy.{_family.partition('.')[0]}", f"{__name__}.scipy.{_family}")
provide("scipy.sparse.linalg", f"{__name__}.scipy.sparse.solving")
provide("scipy.sparse.linalg", "adsil.solvers.linear")
provide("scipy.spatial.distance", f"{__name__}.scipy.spatial.distances")
provide("scipy.spatial.transform", f"{__name__}.scipy.spatial.rotations")
provide("scipy.linalg", f"{__name__}.complex.scipy_linalg", for_complex=True)

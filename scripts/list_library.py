#!/usr/bin/env python3
"""Write the tables of docs/numpy.md, from what the front end has registered."""

import importlib
import inspect
import sys
from pathlib import Path

import numpy as np
import scipy.stats

from adsil.frontend.arrays import scalar_ufuncs
from adsil.frontend.core import registry
from adsil.frontend.core.values import Refusal
from adsil.frontend.python.options import IDLE
from adsil.ir.types import F64, I64

PAGE = Path(__file__).resolve().parents[1] / "docs" / "numpy.md"
MARKER = "<!-- scripts/list_library.py writes what follows. -->\n"

SERIES = ("polynomial", "chebyshev", "legendre", "hermite", "hermite_e", "laguerre")
SCIPY = ("special", "linalg", "integrate", "interpolate", "sparse", "sparse.linalg", "signal")
SCIPY += ("spatial.distance", "spatial.transform", "fft", "ndimage")
MODULES = (
    "math",
    "cmath",
    "numpy",
    "numpy.linalg",
    "numpy.fft",
    "numpy.emath",
    "numpy.lib.stride_tricks",
)
MODULES += (*(f"numpy.polynomial.{name}" for name in SERIES), *(f"scipy.{name}" for name in SCIPY))
DISTRIBUTIONS = ("rv_continuous", "rv_discrete")
FAMILIES = {
    "creation": ("conversion",),
    "elementwise": ("pointwise", "applying", "complex_plane"),
    "polynomials": ("eigen",),
    "sorting": ("searching",),
    "products": ("einsum",),
    "selecting": ("gathering", "ufuncs"),
    "types and sizes": ("methods", "numeric_types", "primitives"),
}
# The page says once that these may be missing.
RARE = {"out", "dtype", "order", "like", "device", "where", "casting", "args", "kwargs"}


def handler_of(target):
    """What compiles calls of it, or subscripts if it is an object like `np.r_`."""
    subscript = getattr(type(target), "__getitem__", None)
    if entry := registry.lookup(subscript if inspect.isfunction(subscript) else target):
        is_solver = entry.handler.__module__.startswith("adsil.solvers")  # see solvers.md
        return None if is_solver else entry.handler
    if not isinstance(target, np.ufunc):
        return None
    try:
        native = scalar_ufuncs.native(target, [F64]) or scalar_ufuncs.native(target, [I64])
        return native or scalar_ufuncs.scalar_function(None, target)
    except Refusal:
        return None


def is_public(home, name):
    """A module that is no package also holds what it has imported."""
    is_listed = hasattr(home, "__path__") or name in getattr(home, "__all__", [name])
    return is_listed and not name.startswith("_")


def supported():
    """For each module or class, its public names that compile."""
    homes = {
        name: importlib.import_module(name.replace("emath", "lib.scimath")) for name in MODULES
    }
    homes |= {"numpy.ndarray": np.ndarray, "numpy.ufunc": np.ufunc}
    homes |= {f"scipy.stats.{name}": getattr(scipy.stats, name) for name in DISTRIBUTIONS}
    return {
        title: {
            name: target
            for name, target in sorted(vars(home).items())
            if is_public(home, name) and handler_of(target)
        }
        for title, home in homes.items()
    }


def missing_arguments(target):
    if isinstance(target, np.ufunc) or not callable(target):
        return []
    try:
        theirs, ours = (inspect.signature(f).parameters for f in (target, handler_of(target)))
    except ValueError:  # written in C, with no signature
        return []
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in ours.values()):
        return []
    optional = [p for p in theirs.values() if p.default is not p.empty]
    named = [p.name for p in optional if p.kind is not p.POSITIONAL_ONLY]
    return [name for name in named if name not in ours and name not in (*RARE, *IDLE)]


def quoted(names):
    return ", ".join(f"`{name}`" for name in names)


def family(target):
    if isinstance(target, np.ufunc):
        return "ufuncs"
    module = handler_of(target).__module__.rpartition(".")[2]
    return next((title for title, modules in FAMILIES.items() if module in modules), module)


def versions():
    python = ".".join(map(str, sys.version_info[:2]))
    numpy, scipy_ = (module.__version__.rpartition(".")[0] for module in (np, scipy))
    return f"With Python {python}, NumPy {numpy} and SciPy {scipy_}:"


def tables():
    names = supported()
    lines = ["", "## Names", "", versions(), "", "| In | Count | Names |", "|---|---|---|"]
    for title, targets in names.items():
        groups = {}
        for name, target in targets.items():
            heading = f"`{title}`" + (f": {family(target)}" if title == "numpy" else "")
            groups.setdefault(heading, []).append(name)
        lines += [f"| {key} | {len(row)} | {quoted(row)} |" for key, row in sorted(groups.items())]
    lines += ["", "## Arguments that are refused", "", "| Function | Arguments |", "|---|---|"]
    for title, targets in names.items():
        for name, target in targets.items():
            if title != "numpy.ndarray" and (missing := missing_arguments(target)):
                lines.append(f"| `{title}.{name}` | {quoted(missing)} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text("utf-8").partition(MARKER)[0] + MARKER + tables(), "utf-8")

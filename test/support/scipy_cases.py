"""The rows of test/frontend/library/scipy/rows.txt, and the objects that they find made outside."""

from pathlib import Path

import numpy as np
from scipy import fft, interpolate, linalg, ndimage, signal, sparse, special, stats
from scipy.sparse import linalg as sparse_linalg
from scipy.spatial import distance, transform

KNOTS = np.array([-1.0, -0.5, 0.0, 0.4, 1.0, 2.0])
HEIGHTS = np.array([0.2, 1.3, 0.6, 0.7, 1.9, 1.1])
_TABLE = np.outer(HEIGHTS, np.cos(KNOTS))
_DIA = sparse.diags([1.0, -3.0, 0.5], [-1, 0, 2], shape=(5, 5))
ALIASES = {
    "sc": special,
    "st": stats,
    "ip": interpolate,
    "la": linalg,
    "sp": sparse,
    "sl": sparse_linalg,
    "sg": signal,
    "ft": fft,
    "nd": ndimage,
    "ds": distance,
    "tr": transform,
    "R": transform.Rotation,
}
NAMES = ALIASES | {
    "KNOTS": KNOTS,
    "HEIGHTS": HEIGHTS,
    "PRIOR": stats.lognorm(0.8, scale=2.0),
    "COUNTS": stats.poisson(2.5),
    "DIE": stats.rv_discrete(values=([0.5, 2.0], [0.3, 0.7])),
    "CLOUD": stats.multivariate_normal([0.1, 0.2, 0.3], np.eye(3) + 0.2),
    "CUBIC": interpolate.CubicSpline(KNOTS, HEIGHTS),
    "PCHIP": interpolate.PchipInterpolator(KNOTS, _TABLE, axis=1),
    "BSPLINE": interpolate.make_interp_spline(KNOTS, HEIGHTS),
    "TCK": interpolate.splrep(KNOTS, HEIGHTS, s=0.1),
    "SMOOTH": interpolate.UnivariateSpline(KNOTS, HEIGHTS, s=0.1),
    "SURFACE": interpolate.RectBivariateSpline(KNOTS, KNOTS, _TABLE),
    "LINEAR": interpolate.interp1d(KNOTS, HEIGHTS, bounds_error=False, fill_value=(0.0, 2.0)),
    "CURVED": interpolate.interp1d(KNOTS, _TABLE, "quadratic"),
    "TABLE": interpolate.RegularGridInterpolator((KNOTS, KNOTS), _TABLE, "linear", False, 0.0),
    "SPLINED": interpolate.RegularGridInterpolator((KNOTS, KNOTS), _TABLE, "cubic"),
    "DIA": _DIA,
    "CSR": _DIA.tocsr(),
    "COO": sparse.coo_array(_DIA),
    "LIL": _DIA.tolil(),
    "FACTORS": sparse_linalg.splu(_DIA.tocsc()),
    "CURVE": np.poly1d(HEIGHTS[:3]),
    "SHARES": stats.dirichlet([1.5, 2, 3, 1, 2]),
    "SOS": signal.butter(3, 0.3, output="sos"),
    "TURN": transform.Rotation.from_rotvec([0.3, -1.0, 2.0]),
    "PATH": transform.Slerp([0, 1, 2], transform.Rotation.from_rotvec(np.eye(3))),
}

FAMILIES = {}
for _line in (
    (Path(__file__).parents[1] / "frontend/library/scipy/rows.txt").read_text().splitlines()
):
    if _line.startswith("# "):
        _rows = FAMILIES[_line[2:]] = []
    else:
        _rows.append(_line)

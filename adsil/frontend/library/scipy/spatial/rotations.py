"""`Rotation` and `Slerp`."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
from scipy.spatial import transform

from adsil.frontend.arrays.primitives import elementwise, known, require_equal
from adsil.frontend.core.registry import replaces
from adsil.frontend.library.axes import floats
from adsil.frontend.library.primitives import Array, Number, at_compile_time, detached, python_call
from adsil.frontend.library.scipy.interpolate.knots import interval, is_outside
from adsil.frontend.library.scipy.spatial import quaternions
from adsil.frontend.library.stand_ins import adopted, adopts, left_to_python

_Real = transform.Rotation


@at_compile_time
def _axes(seq: str, fewest: int) -> tuple[tuple[int, ...], bool]:
    """Their numbers, and whether they turn with the body."""
    if not re.fullmatch(f"[xyz]{{{fewest},3}}|[XYZ]{{{fewest},3}}", seq):
        raise ValueError(f"Expected {fewest} to 3 axes from 'xyz' or from 'XYZ', got {seq}")
    if re.search(r"(.)\1", seq):
        raise ValueError(f"Expected consecutive axes to be different, got {seq}")
    return tuple(map("xyz".index, seq.lower())), seq.isupper()


def _ending_in(a: Array, size: int) -> Array:
    a = np.atleast_1d(floats(a))
    require_equal(a.shape[-1], size, "the last axis has size {}, where {} is expected")
    return a


@replaces(_Real)
@left_to_python("approx_equal mean as_davenport")
class Rotation:
    DERIVED = ("single",)

    def __init__(
        self, quat: Array, normalize: bool = True, copy: bool = True, scalar_first: bool = False
    ) -> None:
        q = _ending_in(quat, 4)
        q = np.roll(q, -1, axis=-1) if known(scalar_first) else q.copy()
        if known(normalize) and not np.all(np.any(detached(q) != 0.0, axis=-1)):
            raise ValueError("Found zero norm quaternions in `quat`.")
        self._q = quaternions.normalised(q) if known(normalize) else q

    def __adsil_original__(self) -> Any:
        return python_call(_Real, self._q, False)

    @staticmethod
    def from_quat(quat: Array, *, scalar_first: bool = False) -> Rotation:
        return Rotation(quat, scalar_first=scalar_first)

    @staticmethod
    def from_matrix(matrix: Array) -> Rotation:
        matrix = np.atleast_2d(_ending_in(matrix, 3))
        require_equal(matrix.shape[-2], 3, "a rotation matrix has {} rows, not {}")
        return _made(quaternions.from_matrix(matrix))

    @staticmethod
    def from_rotvec(rotvec: Array, degrees: bool = False) -> Rotation:
        v = _ending_in(rotvec, 3)
        return _made(quaternions.from_vector(np.deg2rad(v) if degrees else v))

    @staticmethod
    def from_euler(seq: str, angles: Array, degrees: bool = False) -> Rotation:
        axes, is_intrinsic = _axes(seq, 1)
        angles = _ending_in(angles, len(axes))
        angles = np.deg2rad(angles) if degrees else angles
        return _made(quaternions.from_angles(angles, axes, is_intrinsic))

    @staticmethod
    def from_mrp(mrp: Array) -> Rotation:
        p = _ending_in(mrp, 3)
        square = np.sum(p * p, axis=-1, keepdims=True)
        return _made(np.concatenate((2.0 * p, 1.0 - square), axis=-1) / (1.0 + square))

    @staticmethod
    def identity(num: int | None = None) -> Rotation:
        q = np.zeros(4 if num is None else (num, 4))
        q[..., 3] = 1.0
        return _made(q)

    @staticmethod
    def concatenate(rotations: Any) -> Rotation:
        return _made(np.concatenate([np.atleast_2d(adopted(r)._q) for r in rotations]))

    @property
    def single(self) -> bool:
        return bool(self._q.ndim == 1)

    def as_quat(self, canonical: bool = False, *, scalar_first: bool = False) -> Array:
        q = quaternions.canonical(self._q) if canonical else self._q.copy()
        return np.roll(q, 1, axis=-1) if scalar_first else q

    def as_matrix(self) -> Array:
        return quaternions.to_matrix(self._q)

    def as_rotvec(self, degrees: bool = False) -> Array:
        v = quaternions.to_vector(self._q)
        return np.rad2deg(v) if degrees else v

    def as_euler(self, seq: str, degrees: bool = False, *, suppress_warnings: Any = False) -> Array:
        angles = quaternions.to_angles(self._q, *_axes(seq, 3))
        return np.rad2deg(angles) if degrees else angles

    def as_mrp(self) -> Array:
        q = self._q * np.where(detached(self._q[..., 3:]) < 0.0, -1.0, 1.0)
        return q[..., :3] / (1.0 + q[..., 3:])

    def apply(self, vectors: Array, inverse: bool = False) -> Array:
        matrix = (self.inv() if known(inverse) else self).as_matrix()
        return np.sum(matrix * _ending_in(vectors, 3)[..., None, :], axis=-1)

    def inv(self) -> Rotation:
        return _made(self._q * np.array([-1.0, -1.0, -1.0, 1.0]))

    def magnitude(self) -> Array:
        return np.linalg.norm(self.as_rotvec(), axis=-1)

    def __mul__(self, other: Any) -> Any:
        other = adopted(other)
        if not isinstance(other, Rotation):
            return NotImplemented
        return _made(quaternions.normalised(quaternions.product(self._q, other._q)))

    def __pow__(self, n: Number) -> Rotation:
        return Rotation.from_rotvec(n * self.as_rotvec())

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if self.single:
            raise TypeError("Single rotation has no len().")
        return len(self._q)

    def __getitem__(self, indexer: Any) -> Rotation:
        if self.single:
            raise TypeError("Single rotation is not subscriptable.")
        return _made(self._q[indexer].copy())

    def __iter__(self) -> Any:
        for k in range(len(self)):
            yield self[k]


def _made(q: Array) -> Rotation:
    made = object.__new__(Rotation)
    made._q = q
    return made


for _name, _member in vars(Rotation).items():
    if isinstance(_member, staticmethod) and isinstance(vars(_Real).get(_name), staticmethod):
        replaces(getattr(_Real, _name))(_member.__func__)


@adopts(Rotation, _Real)
def _adopt(real: Any) -> Rotation:
    return _made(real._quat[0] if known(real._single) else real._quat)


@replaces(transform.Slerp)
class Slerp:
    def __init__(self, times: Array, rotations: Any) -> None:
        self.times, rotations = floats(times).copy(), adopted(rotations)
        require_equal(len(rotations), len(self.times), "there are {} rotations, and {} times")
        if len(self.times) < 2 or np.any(np.diff(detached(self.times)) <= 0.0):
            raise ValueError("There must be two times or more, in strictly increasing order.")
        self.rotations = rotations[:-1]
        self.rotvecs = (self.rotations.inv() * rotations[1:]).as_rotvec()

    def __call__(self, times: Array) -> Rotation:
        t, knots = floats(times), self.times
        if np.any(is_outside(t, knots[0], knots[-1])):
            raise ValueError("Interpolation times must be within the range of the keyframes.")
        k = elementwise(lambda at: np.int64(interval(at, knots, 0, len(knots) - 2, False)), t)
        share = np.asarray((t - knots[k]) / (knots[k + 1] - knots[k]))
        return self.rotations[k] * Rotation.from_rotvec(self.rotvecs[k] * share[..., None])  # type: ignore[no-any-return]


@adopts(Slerp, transform.Slerp)
def _adopt_slerp(real: Any) -> Slerp:
    made = object.__new__(Slerp)
    made.times, made.rotations, made.rotvecs = real.times, adopted(real.rotations), real.rotvecs
    return made

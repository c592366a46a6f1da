"""A complex number or array as a pair of real ones, so that nothing below sees any but floats."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from adsil.frontend.core import registry, scalars
from adsil.frontend.core.context import Context
from adsil.frontend.core.dtypes import UFUNCS
from adsil.frontend.core.functions import Bound
from adsil.frontend.core.values import (
    Indexed,
    NeedsReal,
    Numeric,
    Part,
    PyValue,
    Scalar,
    Staged,
    is_numpy,
    kind_of,
    python_type,
)
from adsil.ir import ops
from adsil.ir.build.arrays import copy_of

_CLASSES: dict[type, type] = {float: complex, np.float64: np.complex128, np.float32: np.complex64}
_PYTHON_OPERATORS = ("add", "sub", "mul", "truediv", "pow", "eq", "ne", "neg", "pos", "abs")


class Complex(Staged):
    """Its parts are two floats of one class, or two arrays of one dtype, shape and layout.

    What NumPy's functions do with it is in `library/complex/`.
    """

    __slots__ = ("imag", "real")

    def __init__(self, real: Any, imag: Any) -> None:
        self.real = real
        self.imag = imag if kind_of(real) else imag.replace(shape=real.shape)

    @classmethod
    def of(cls, number: complex | np.complexfloating[Any, Any]) -> Complex:
        return cls(number.real, number.imag)

    @property
    def is_array(self) -> bool:
        return not kind_of(self.real)

    def python_type(self) -> type:
        return np.ndarray if self.is_array else _CLASSES[python_type(self.real)]

    def known(self) -> Any:
        """The number itself, if it is a constant; otherwise None."""
        parts: list[Any] = (
            [None] if self.is_array else [scalars.known(self.real), scalars.known(self.imag)]
        )
        return None if None in parts else self.python_type()(complex(*parts))

    def detached(self, ctx: Context) -> Complex:
        """A copy that has no derivative."""
        detach = partial(ctx.builder.op, ops.detach)

        def copy(part: Any) -> Any:
            if self.is_array:
                return part.replace(value=copy_of(ctx.builder, part.value, detach))
            return Scalar(detach(ctx.ir(part)), is_numpy(part))

        return Complex(copy(self.real), copy(self.imag))

    def binary(self, ctx: Context, name: str, other: PyValue, reflected: bool) -> PyValue:
        own, cls = self.python_type(), python_type(other)
        is_number = bool(kind_of(other)) or cls in _CLASSES.values()
        sides = (other, self) if reflected else (self, other)
        # A float64 is a float, so one of Python's complex numbers takes it for that.
        is_python = cls in (complex, float, int, bool) or (cls is np.float64 and not reflected)
        if own is complex and is_python:
            return _python_operator(ctx, name, *sides)
        is_sequence = own is not complex and issubclass(cls, tuple | list | range)
        if not (is_number or is_sequence or cls is np.ndarray):
            return NotImplemented
        return ctx.call(UFUNCS[name], sides)

    def inplace(self, ctx: Context, name: str, other: PyValue) -> PyValue:
        if not self.is_array:
            return NotImplemented
        return ctx.call(UFUNCS[name], (self, other), {"out": self})

    def unary(self, ctx: Context, name: str) -> PyValue:
        if self.python_type() is complex:
            return _python_operator(ctx, name, self)
        return ctx.call(UFUNCS[name], (self,))

    def getattr(self, ctx: Context, name: str) -> PyValue:
        if name in ("real", "imag"):
            part = getattr(self, name)
            return part.replace(gapped=True) if self.is_array else part
        if not self.is_array and not is_numpy(self.real):
            return NotImplemented
        if name == "flat":
            raise NeedsReal("flat")
        if name in ("shape", "ndim", "size"):
            return ctx.getattr(self.real, name)
        if name in ("itemsize", "nbytes"):
            return ctx.binary("mul", 2, ctx.getattr(self.real, name))
        if name == "dtype":
            return np.promote_types(ctx.getattr(self.real, name), np.complex64)  # type: ignore[arg-type]
        is_method = callable(vars(np.ndarray).get(name)) and hasattr(self.python_type(), name)
        return Bound(vars(np.ndarray)[name], self) if is_method else NotImplemented

    def setattr(self, ctx: Context, name: str, value: PyValue) -> PyValue:
        if not self.is_array:
            return NotImplemented
        if name in ("real", "imag"):
            return getattr(self, name).setitem(ctx, ..., value)
        return self.real.setattr(ctx, name, value)

    def getitem(self, ctx: Context, index: PyValue) -> PyValue:
        if self.python_type() is complex:
            return NotImplemented
        return Complex(*(ctx.array(part).getitem(ctx, index) for part in (self.real, self.imag)))

    def setitem(self, ctx: Context, index: PyValue, value: PyValue) -> PyValue:
        if not self.is_array:
            return NotImplemented
        return ctx.call(np.ndarray.__setitem__, (self, index, value))

    def contains(self, ctx: Context, item: PyValue) -> PyValue:
        if not self.is_array:
            return NotImplemented
        return ctx.truth(ctx.call(np.any, [ctx.binary("eq", self, item)]))

    def length(self, ctx: Context) -> Numeric:
        return self.real.length(ctx) if self.is_array else NotImplemented

    def truth(self, ctx: Context) -> PyValue:
        return ctx.truth(ctx.binary("ne", self, 0))

    def number(self, ctx: Context) -> Numeric:
        if self.python_type() is complex and not ctx.position.in_library:
            return NotImplemented
        raise NeedsReal  # NumPy warns, and drops the imaginary part

    def iterate(self, ctx: Context) -> Indexed | None:
        if not self.is_array:
            return None
        real, imag = self.real.iterate(ctx), self.imag.iterate(ctx)
        return Indexed(real.length, lambda at: Complex(real.item(at), imag.item(at)))

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        key = self.real.value.type if self.is_array else python_type(self.real) is np.float32
        return key, (self.real, self.imag)

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Part]) -> Complex:
        return cls(*parts)


def _python_operator(ctx: Context, name: str, *operands: PyValue) -> PyValue:
    if name not in _PYTHON_OPERATORS:
        return NotImplemented
    constants = [x.known() if isinstance(x, Complex) else scalars.known(x) for x in operands]
    if not any(constant is None for constant in constants):
        result = scalars.evaluate(ctx, scalars.NATIVE[name], *constants)
        return Complex.of(result) if isinstance(result, complex) else result
    form = registry.complex_form(vars(complex)[f"__{name}__"])
    assert form is not None
    return ctx.call(form.handler, operands)

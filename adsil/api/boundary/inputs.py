"""The flat arguments of a compiled function: for each parameter, what Python passes for it."""

from __future__ import annotations

from typing import Any

import numpy as np

from adsil.api.boundary.script import Script, listed
from adsil.api.staging.sealed import Opaque
from adsil.api.staging.transforms import job_of
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.values import NUMPY_TYPES, Refusal, Scalar, type_of
from adsil.ir.module import Value, const
from adsil.ir.types import OF_NUMPY, array_type
from adsil.ndarrays import is_complex, order_of_parts, stride_order, unsupported
from adsil.runtime.widening import is_wide, overlapping, overlaps_itself, widen
from adsil.structs import dataclass

_PASSED_AS_IS = (float, int, bool, *NUMPY_TYPES.values())
LONGEST_FIXED_ROW = 16
FEWEST_FIXED_ROWS = 100  # a smaller table gains too little to risk compiling twice


def _has_short_rows(array: Any) -> bool:
    length = array.shape[-1] if array.ndim > 1 else 0
    return 1 < length <= LONGEST_FIXED_ROW and array.size >= FEWEST_FIXED_ROWS * length


@dataclass(eq=False)
class Input:
    name: str  # the script's variable for what is passed
    path: str
    value: Any  # what is passed on this call
    original: str | None = (
        None  # for an array that is passed as a copy: the variable for the user's own
    )
    writable: bool = True
    whole: str | None = None  # for a part of a complex array: the variable for that
    is_column: bool = False

    @property
    def is_array(self) -> bool:
        return isinstance(self.value, np.ndarray)

    @property
    def is_dense(self) -> bool:
        return self.is_array and self.value.flags.c_contiguous


class Inputs:
    """The native entry checks each value's class, rank and density, and that none overlap.

    So the guards here are only for the exceptions, and keep their slower code from other calls.
    """

    def __init__(self, script: Script) -> None:
        self._script = script
        self.of: dict[Value, Input] = {}
        self.constants: list[tuple[str, Any]] = []  # arguments that are known at compile time

    def opaque(self, value: Any, name: str, path: str) -> Opaque | None:
        """What stands for a number or an array that cannot be passed."""
        if isinstance(value, np.str_ | np.bytes_) or is_complex(value):
            return None
        if what := unsupported(value):
            help = "pass a plain array or number: of floats, complex numbers, integers or booleans"
            refusal = Refusal(f"{path} is {what}", help)
            if type(value) is np.ndarray:
                self._script.miss_if(f"{name}.dtype != {value.dtype.str!r}")
        elif isinstance(value, int) and not -(2**63) <= value < 2**63:
            refusal = Refusal(f"{path} does not fit in 64 bits", "pass it as a float")
            self._script.miss_if(f"-(2**63) <= int({name}) < 2**63")
        else:
            return None
        self._script.expect_type(name, type(value))
        opaque = Opaque(type(value), refusal, np.asarray(value).dtype.kind == "f")
        self._script.place(opaque, name)
        return opaque

    def scalar(self, ctx: Context, value: Any, name: str, path: str) -> Scalar:
        parameter = ctx.parameter(type_of(value), path)
        self.pass_scalar(parameter, value, name, path)
        return Scalar(parameter, isinstance(value, np.generic))

    def pass_scalar(self, parameter: Value, value: Any, name: str, path: str) -> None:
        cls: type = type(value)
        if cls not in _PASSED_AS_IS:
            self._script.expect_type(name, cls)
            cls = NUMPY_TYPES[parameter.type]
            name = self._script.let(f"np.{cls.__name__}({name})")
        self.of[parameter] = Input(name, path, cls(value))

    def array(self, ctx: Context, value: Any, name: str, path: str) -> Any:
        parameter = ctx.parameter(array_type(OF_NUMPY[value.dtype.name], value.ndim), path)
        passed = self.pass_array(parameter, value, name, path)
        array: Any = ctx.array(
            parameter, passed.is_dense, passed.writable, stride_order(passed.value)
        )
        if job_of(ctx).fixes_rows and _has_short_rows(value):
            self._script.miss_if(f"getattr({name}, 'ndim', 0) != {value.ndim}")
            self._script.lines.append(
                f"if {name}.shape[-1] != {value.shape[-1]}: return OTHER_ROWS"
            )
            return array.replace(shape=(*array.shape[:-1], const(value.shape[-1])))
        return array

    def pass_array(self, parameter: Value, value: Any, name: str, path: str) -> Input:
        script = self._script
        passed = Input(name, path, widen(value), writable=value.flags.writeable)
        if passed.value is not value:
            script.expect_type(name, type(value))
            script.miss_if(f"{name}.dtype != {value.dtype.str!r}")
            script.miss_if(f"is_wide({name}) is not {is_wide(value)}")
            passed.name = script.let(f"widen({name})")
            passed.original = None if is_wide(value) else name
        if not passed.writable:
            script.miss_if(f"{name}.flags.writeable")
        elif passed.original:
            script.miss_if(f"not {name}.flags.writeable")
        if not passed.is_dense:
            script.miss_if(f"{passed.name}.flags.c_contiguous")
            script.miss_if(f"overlaps_itself({passed.name}) is not {overlaps_itself(passed.value)}")
            if value.ndim > 1:
                script.miss_if(f"stride_order({passed.name}) != {stride_order(passed.value)!r}")
        self.of[parameter] = passed
        return passed

    def complex(self, ctx: Context, value: Any, name: str, path: str) -> Complex:
        def part(key: str) -> Any:
            given = getattr(value, key), self._script.let(f"{name}.{key}"), f"{path}.{key}"
            if not isinstance(value, np.ndarray):
                return self.scalar(ctx, *given)
            type = array_type(OF_NUMPY[value.real.dtype.name], value.ndim)
            passed = self.pass_part(parameter := ctx.parameter(type, given[2]), *given, name)
            return ctx.array(parameter, True, passed.writable, order_of_parts(value))

        self.expect_complex(value, name)
        return Complex(part("real"), part("imag"))

    def expect_complex(self, value: Any, name: str) -> None:
        if type(value) is not np.ndarray:
            self._script.miss_if(f"type({name}).__name__ != {type(value).__name__!r}")
            return
        self._script.expect_type(name, np.ndarray)
        self._script.miss_if(f"{name}.dtype != {value.dtype.str!r}")
        for flag in ("c_contiguous", "writeable"):
            self._script.miss_if(f"{name}.flags.{flag} is not {getattr(value.flags, flag)}")

    def pass_part(self, parameter: Value, part: Any, name: str, path: str, whole: str) -> Input:
        """As a dense copy, which is written back if it changes."""
        copy = self._script.let(f"{name}.copy()")
        self.of[parameter] = Input(copy, path, part.copy(), name, part.flags.writeable, whole)
        return self.of[parameter]

    def column(self, ctx: Context, value: Any, name: str, path: str) -> Value:
        parameter = ctx.parameter(array_type(OF_NUMPY[value.dtype.name], value.ndim), path)
        self.of[parameter] = Input(name, path, value, is_column=True)
        return parameter

    @property
    def arrays(self) -> list[Input]:
        return [passed for parameter, passed in self.of.items() if parameter.type.is_array]

    def overlap(self) -> bool:
        return overlapping([passed.value for passed in self.arrays])

    def guard_overlap(self) -> None:
        """Keep code that allows for overlap from calls that have none, where that is cheap."""
        arrays = self.arrays
        for position, passed in enumerate(arrays):
            if overlaps_itself(passed.value):
                return
            for other in arrays[:position]:
                if np.may_share_memory(passed.value, other.value):
                    self._script.miss_if(f"not np.may_share_memory({passed.name}, {other.name})")
                    return

    def around_writes(self, written: list[Input]) -> tuple[list[str], list[str]]:
        """What to run before and after the call, so that writes reach arrays that were copied."""
        copied = [passed.original for passed in self.arrays if passed.original]
        others = [passed.name for passed in self.arrays if not passed.original]
        changed = [passed for passed in written if passed.original]
        after = [f"merge_array({p.original}, {p.name}_0, {p.name})" for p in changed]
        before = [f"require_apart({listed(copied)}, {listed(others)})"] * bool(after)
        before += [f"{p.name}_0 = {p.name}.copy()" for p in changed]
        for passed in written if self.overlap() else ():
            unlike = [
                other.name for other in self.arrays if other.value.dtype != passed.value.dtype
            ]
            before += [f"require_apart(({passed.name},), {listed(unlike)})"] * bool(unlike)
        return before, after

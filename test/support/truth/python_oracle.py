"""Runs a model in plain Python over dual numbers, and nudges every variable after every line."""

import linecache
import sys
from dataclasses import is_dataclass
from types import SimpleNamespace

import numpy as np
from support.random_sil.oracle import CALCULUS, Stop


class Number:
    """A float, with its slope by each nudge that it depends on."""

    def __init__(self, value, slopes=None):
        self.value, self.slopes = float(value), slopes or {}

    def __gt__(self, other):
        return self.value > other


def _operation(name, reflected=False):
    def apply(*operands):
        if any(isinstance(operand, np.ndarray) for operand in operands):
            return NotImplemented
        numbers = [x if isinstance(x, Number) else Number(x) for x in operands]
        numbers = numbers[::-1] if reflected else numbers
        value, *partials = CALCULUS[name](*(number.value for number in numbers))
        slopes = {}
        for partial, number in zip(partials, numbers, strict=True):
            for key, slope in number.slopes.items():
                slopes[key] = slopes.get(key, 0.0) + partial * slope
        return Number(value, slopes)

    return apply


for _name, _method in {"add": "add", "sub": "sub", "mul": "mul", "div": "truediv"}.items():
    setattr(Number, f"__{_method}__", _operation(_name))
    setattr(Number, f"__r{_method}__", _operation(_name, reflected=True))
_MATH = {name: _operation(name) for name in ("sin", "cos", "tanh", "sqrt")}
Number.sin = _MATH["sin"]  # which is what `np.sin` looks for


def _numbers(elements):
    return np.array([Number(element) for element in elements], object)


def _nudged(number, key):
    number = number if isinstance(number, Number) else Number(number)
    return Number(number.value, number.slopes | {key: 1.0})


class _Tracer:
    def __init__(self, file):
        self.file, self.stops, self.previous = file, [], {}

    def __call__(self, frame, event, _):
        if frame.f_code.co_filename != self.file:
            return None
        if event == "call":
            self.previous[frame] = frame.f_lineno
        elif event == "line":
            variables = frame.f_locals  # read once: reading it again would undo the nudges
            self.stop(frame, self.previous[frame], variables)
            self.previous[frame] = frame.f_lineno
            if linecache.getline(self.file, frame.f_lineno).split()[0] == "return":
                self.stop(frame, frame.f_lineno, variables)
        return self

    def stop(self, frame, line, variables):
        values = {}

        def visit(holder, slot, name):
            held, key = holder[slot], (len(self.stops), name)
            if is_dataclass(held):
                for field in vars(held):
                    visit(vars(held), field, f"{name}.{field}")
            elif isinstance(held, np.ndarray):
                for index in np.ndindex(held.shape):
                    held[index] = _nudged(held[index], (*key, index))
                values[name] = np.vectorize(lambda element: element.value)(held)
            elif isinstance(held, int):
                values[name] = held
            else:
                holder[slot] = _nudged(held, key)
                values[name] = holder[slot].value

        for name in list(variables):
            visit(variables, name, name)
        kind = linecache.getline(self.file, line).split()[0].rstrip(":")
        self.stops.append(Stop(frame.f_code.co_name, line, 0, kind, values, {}))


def trace(module, arguments):
    """A `Stop` for each line that `module.f` runs, in order. `kind` is the line's first word."""
    x, y, u, v, fields, n = arguments
    first = _numbers(u)
    arguments = x, y, first, first if v is u else _numbers(v), module.Part(*fields), n
    numpy = SimpleNamespace(sin=np.sin, sum=np.sum, zeros=lambda size: _numbers([0.0] * size))
    real = {"math": module.math, "np": module.np}
    tracer, outer = _Tracer(module.__file__), sys.gettrace()
    vars(module).update(math=SimpleNamespace(**_MATH), np=numpy)
    sys.settrace(tracer)
    try:
        slopes = module.f(*arguments).slopes
    finally:
        sys.settrace(outer)
        vars(module).update(real)
    for number, stop in enumerate(tracer.stops):
        for name, value in stop.values.items():
            if isinstance(value, float):
                stop.derivatives[name] = slopes.get((number, name), 0.0)
            elif isinstance(value, np.ndarray):
                found = [slopes.get((number, name, at), 0.0) for at in np.ndindex(value.shape)]
                stop.derivatives[name] = np.reshape(found, value.shape)
    return tracer.stops

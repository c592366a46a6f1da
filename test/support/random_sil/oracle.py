"""Runs the functions over dual numbers. It shares no code and no method with adsil's pullbacks."""

import math
import operator
from dataclasses import dataclass

import numpy as np
from support.random_sil.model import INT

MAX_STEPS = 1500
NEAR_TIE = 1e-6


class UnsuitableError(Exception):
    """The run is too long, or rounding could change its path."""


@dataclass(frozen=True)
class Dual:
    value: float
    slopes: dict  # by each input or nudge that the value depends on

    def nudged(self, key):
        return Dual(self.value, self.slopes | {key: 1.0})


def _chain(value, *terms):
    slopes = {}
    for partial, operand in terms:
        for key, slope in operand.slopes.items():
            slopes[key] = slopes.get(key, 0.0) + partial * slope
    return Dual(value, slopes)


# The value, then its partial derivative by each operand.
CALCULUS = {
    "add": lambda a, b: (a + b, 1.0, 1.0),
    "sub": lambda a, b: (a - b, 1.0, -1.0),
    "mul": lambda a, b: (a * b, b, a),
    "div": lambda a, b: (a / b, 1 / b, -a / b**2),
    "pow": lambda a, b: (a**b, b * a ** (b - 1), a**b * math.log(a) if a > 0 else 0.0),
    "neg": lambda a: (-a, -1.0),
    "abs": lambda a: (abs(a), (a > 0) - (a < 0)),
    "sqrt": lambda a: (math.sqrt(a), 0.5 / math.sqrt(a)),
    "exp": lambda a: (math.exp(a), math.exp(a)),
    "log": lambda a: (math.log(a), 1 / a),
    "sin": lambda a: (math.sin(a), math.cos(a)),
    "cos": lambda a: (math.cos(a), -math.sin(a)),
    "tanh": lambda a: (math.tanh(a), 1 / math.cosh(a) ** 2),
}


def each(function, variable, dtype=float):
    """`function` of a Dual, or an array of `function` of each element."""
    if isinstance(variable, Dual):
        return function(variable)
    return np.array([function(entry) for entry in variable.flat], dtype).reshape(variable.shape)


def nudge(variable, key):
    """Make a Dual, or each element of an array, depend on something new. Arrays change in place."""
    if isinstance(variable, Dual):
        return variable.nudged(key)
    for index in np.ndindex(variable.shape):
        variable[index] = variable[index].nudged((key, index))
    return variable


def slope(result, key, like):
    """The derivative of `result` by what `nudge` marked with `key`."""
    if not isinstance(like, np.ndarray):
        return result.slopes.get(key, 0.0)
    found = [result.slopes.get((key, index), 0.0) for index in np.ndindex(like.shape)]
    return np.array(found).reshape(like.shape)


@dataclass
class Stop:
    """A line has just run (or, for `return`, is about to). The dicts are by variable name."""

    function: str
    line: int
    depth: int
    kind: str
    values: dict
    derivatives: dict


class Oracle:
    def __init__(self, functions, with_stops=False):
        self.functions = {function.name: function for function in functions}
        self.stops = [] if with_stops else None
        self.steps = 0

    def call(self, name, args, depth=0):
        function = self.functions[name]
        variables = dict(zip(function.parameters, args, strict=True))
        self.stop(function, function.line, depth, "enter", variables)
        block = function.blocks[0]
        while True:
            for statement in block.statements:
                self.steps += 1
                if self.steps > MAX_STEPS:
                    raise UnsuitableError
                kind, targets = statement.kind, statement.targets
                if kind == "return":
                    self.stop(function, statement.line, depth, kind, variables)
                operands = [self.evaluate(operand, variables) for operand in statement.operands]
                if kind == "return":
                    return operands
                if kind == "assign":
                    variables[targets[0]] = operands[0]
                elif kind == "declare":
                    variables[targets[0]] = np.full((), Dual(0.0, {}), object)
                elif kind == "store":
                    variables[targets[0]][tuple(operands[:-1])] = operands[-1]
                elif kind == "call":
                    results = self.call(statement.callee, operands, depth + 1)
                    variables.update(zip(targets, results, strict=True))
                else:
                    block = statement.blocks[0 if kind == "jump" or operands[0] else 1]
                self.stop(function, statement.line, depth, kind, variables)

    def stop(self, function, line, depth, kind, variables):
        if self.stops is None:
            return
        values = {}
        for name, variable in variables.items():
            if function.types[name] == INT:
                values[name] = variable
            else:
                values[name] = each(operator.attrgetter("value"), variable)
                variables[name] = nudge(variable, (len(self.stops), name))
        self.stops.append(Stop(function.name, line, depth, kind, values, {}))

    def fill_in_derivatives(self, result):
        for number, stop in enumerate(self.stops):
            for name, value in stop.values.items():
                if not isinstance(value, int):
                    stop.derivatives[name] = slope(result, (number, name), value)

    def evaluate(self, expression, variables):
        if isinstance(expression, str):
            return variables[expression]
        if not isinstance(expression, tuple):
            return Dual(expression, {}) if isinstance(expression, float) else expression
        op, *rest = expression
        args = [self.evaluate(operand, variables) for operand in rest]
        if op == "get":
            return args[0][tuple(args[1:])]
        if op == "new":
            return np.full(args, Dual(0.0, {}), object)
        if op == "len":
            return len(args[0])
        if op == "to_float":
            return Dual(float(args[0]), {})
        if op == "select":
            return args[1] if args[0] else args[2]
        if isinstance(args[0], int):
            return getattr(operator, op.removeprefix("cmp "))(*args)
        values = [arg.value for arg in args]
        if op in ("min", "max", "abs") or op.startswith("cmp"):
            a, b = (*values, 0.0)[:2]
            if 0 < abs(a - b) < NEAR_TIE:
                raise UnsuitableError
            if op != "abs":
                if op.startswith("cmp"):
                    return getattr(operator, op.removeprefix("cmp "))(a, b)
                return args[b < a if op == "min" else b > a]
        value, *partials = CALCULUS[op](*values)
        return _chain(value, *zip(partials, args, strict=True))

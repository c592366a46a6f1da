"""A random program with its arguments and the right answers."""

import copy
import random
from contextlib import suppress

import numpy as np
from support.random_sil.model import FLOAT, RANKS
from support.random_sil.oracle import Dual, Oracle, UnsuitableError, each, nudge, slope
from support.random_sil.render import render
from support.random_sil.writer import write_program


def generate(seed, size=6, alias=True):
    """`size` is the count of statements at the top level. With `alias`, arguments may be shared."""
    rng = random.Random(seed)
    while True:
        with suppress(UnsuitableError):
            length = rng.randint(2, 5)
            functions = write_program(rng, length, size)
            return Sample(functions, _arguments(rng, functions[-1], length, alias))


def _arguments(rng, function, length, alias):
    arguments, arrays = [], {}
    for type in (function.types[name] for name in function.parameters[:-1]):
        if type == FLOAT:
            arguments.append(rng.uniform(-2, 2))
            continue
        if not (alias and type in arrays and rng.random() < 0.3):
            shape = [length] * RANKS[type]
            arrays[type] = np.array([rng.uniform(-2, 2) for _ in np.ndindex(*shape)]).reshape(shape)
        arguments.append(arrays[type])
    return [*arguments, rng.choice((length, rng.randint(0, length)))]


class Sample:
    """`final` is what each argument in `wrt` holds after the call. A ref is an array of rank 0."""

    def __init__(self, functions, arguments):
        self.functions, self._arguments = functions, arguments
        self.text = render(functions)
        self.wrt = list(range(len(arguments) - 1))
        result, duals = self._run(Oracle(functions))
        self.value = result.value
        self.gradient = [slope(result, position, arguments[position]) for position in self.wrt]
        self.final = [each(lambda dual: dual.value, duals[position]) for position in self.wrt]

    def arguments(self):
        return copy.deepcopy(self._arguments)

    def crowded_text(self):
        """The same program with many blocks at each location."""
        return render(self.functions, crowded=True)

    def stops(self):
        """A `Stop` for each line, in the order that they ran. A pullback meets them in reverse."""
        oracle = Oracle(self.functions, with_stops=True)
        oracle.fill_in_derivatives(self._run(oracle)[0])
        return oracle.stops

    def _run(self, oracle):
        duals, shared = [], {}
        for position in self.wrt:
            argument = self._arguments[position]
            if isinstance(argument, float):
                dual = Dual(argument, {})
            else:
                fresh = each(lambda number: Dual(float(number), {}), argument, object)
                dual = shared.setdefault(id(argument), fresh)
            duals.append(nudge(dual, position))
        return oracle.call("f", [*duals, self._arguments[-1]])[0], duals

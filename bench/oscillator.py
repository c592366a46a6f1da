"""A long scalar loop against the same value and gradient written by hand in C, and its tape."""

import ctypes
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from compare import warm_time

from adsil.backend.compiler import Entry, Options, compile_module
from adsil.ir.parser import parse_module
from adsil.passes.autodiff.transforms import add_gradient
from adsil.passes.base import Level
from adsil.passes.pipelines import optimise
from adsil.runtime import native

HERE = Path(__file__).parent
MU, DT, STEPS = 0.5, 1e-5, 10**6
SLOWEST, MOST_BYTES = 1.5, 24


def ours():
    """The gradient as `adsil grad` runs it: the variant that gives way if it meets a NaN."""
    module = parse_module((HERE / "oscillator.sil").read_text(), "oscillator.sil")
    gradient = add_gradient(module, module.functions["f"], Level.O2, [0, 1])
    optimise(module, [gradient], Level.O2)
    artifact = compile_module(module, [Entry(gradient.name)], Options(fast=True))
    return partial(native.load(artifact).function(gradient.name), MU, DT, STEPS)


def by_hand():
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/oscillator.so"
        flags = ["-O3", "-march=native", "-shared", "-fPIC"]
        subprocess.run(["gcc", *flags, HERE / "oscillator.c", "-o", library], check=True)
        function = ctypes.CDLL(library).oscillator
    function.argtypes = [*[ctypes.c_void_p] * 2, *[ctypes.c_double] * 2, ctypes.c_long]
    function.restype = ctypes.c_double
    grad, states = np.empty(2), np.empty(2 * STEPS)
    return lambda: (function(grad.ctypes.data, states.ctypes.data, MU, DT, STEPS), *grad)


def main():
    calls = ours(), by_hand()
    before = native.bytes_in_use()
    np.testing.assert_allclose(calls[0](), calls[1](), rtol=1e-8)
    tape = (native.bytes_in_use() - before) / STEPS
    times = [warm_time(call) * 1e9 / STEPS for call in calls]
    ratio = times[0] / times[1]
    print("| adsil, ns a step | C, ns a step | Ratio | Tape, bytes a step |\n|--:|--:|--:|--:|")
    print(f"| {times[0]:.2f} | {times[1]:.2f} | {ratio:.2f} | {tape:.1f} |")
    return int(ratio > SLOWEST or tape > MOST_BYTES)


if __name__ == "__main__":
    raise SystemExit(main())

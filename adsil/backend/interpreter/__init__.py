"""The reference interpreter: slow, plain, and strict about every promise that the IR makes.

A fault of the program raises the exception that native code would. A fault of the compiler, such
as a broken `unchecked` or arithmetic on `unset`, raises `InvalidProgram`.
"""

from adsil.backend.interpreter.machine import MAX_CALL_DEPTH, Activation, interpret
from adsil.backend.interpreter.operations import executes
from adsil.backend.interpreter.values import UNSET, InvalidProgram, Tape, Unusable

__all__ = [
    "MAX_CALL_DEPTH",
    "UNSET",
    "Activation",
    "InvalidProgram",
    "Tape",
    "Unusable",
    "executes",
    "interpret",
]

"""The truth test: what debuggers show in a pullback, against an oracle that nudges the program.

cases = [sil_case(seed, folder) for seed in range(5)]
tally = examine(cases, level="2", viewer="gdb")
"""

from support.truth.cases import Case, python_case, sil_case
from support.truth.compare import Tally
from support.truth.viewers import VIEWERS, examine

__all__ = ["VIEWERS", "Case", "Tally", "examine", "python_case", "sil_case"]

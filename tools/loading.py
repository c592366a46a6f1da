"""Loads `FILE[:FUNC]` as the kind of program that its name says."""

from __future__ import annotations

from collections.abc import Sequence

from adsil.tools.program import Program, is_python, split_target


def load_program(target: str, arguments: Sequence[str] = ()) -> Program:
    file, name = split_target(target)
    if is_python(file):
        from adsil.tools.python_program import PythonProgram

        return PythonProgram(file, name, arguments)
    from adsil.tools.sil_program import SilProgram

    return SilProgram(file, name, arguments)

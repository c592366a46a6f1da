"""Names for SSA values, so that printed IR reads like the source: `%x`, `%d_x`, `%t_x`.

They are only hints for the printer, and no debugger sees them.
"""

from __future__ import annotations

from adsil.ir.module import Const, Function, Value
from adsil.ir.printer import variable_names


def name_after_variables(function: Function) -> None:
    """Give values the names that the printer would, so that these outlive the bindings."""
    for value, name in variable_names(function).items():
        value.name = name


def name_after(value: Value, original: Value, prefix: str = "") -> None:
    """Name a nameless value after the one that it replaces, or is a derivative of."""
    if original.name and not (value.name or original.name.isdigit() or isinstance(value, Const)):
        value.name = prefix + original.name

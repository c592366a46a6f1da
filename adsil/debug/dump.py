"""The scopes and variables of an object, read back from its DWARF and listed as lldb would."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import Any

from elftools.elf.elffile import ELFFile

from adsil.backend.dwarf.sentinel import SENTINEL

_SCOPES = ("DW_TAG_subprogram", "DW_TAG_inlined_subroutine", "DW_TAG_lexical_block")


def dump_variables(object_code: bytes) -> str:
    # pyelftools may not know the relocations of the unwinding tables, so they lose their name.
    file = ELFFile(io.BytesIO(object_code.replace(b".eh_frame\0", b".EH_FRAME\0")))
    if not file.has_section(".debug_info"):  # as there is no function
        return ""
    # If there are two, the twin's is the one with macros for conditions.
    units = sorted(
        file.get_dwarf_info().iter_CUs(), key=lambda u: "DW_AT_macros" in u.get_top_DIE().attributes
    )
    return "".join(
        f"{line}\n"
        for is_twin, unit in enumerate(units)
        for die in unit.get_top_DIE().iter_children()
        if die.tag == "DW_TAG_subprogram" and "DW_AT_low_pc" in die.attributes
        if _name(die) != SENTINEL
        for line in _scope(die, " (twin)" * is_twin)
    )


def _declaration(die: Any) -> Any:
    """The entry that has the name and type, which for inlined code is kept apart."""
    inlined = "DW_AT_abstract_origin" in die.attributes
    return die.get_DIE_from_attribute("DW_AT_abstract_origin") if inlined else die


def _name(die: Any) -> str:
    return str(_declaration(die).attributes["DW_AT_name"].value.decode())


def _type(die: Any) -> str:
    type = die.get_DIE_from_attribute("DW_AT_type")
    if type.tag == "DW_TAG_array_type":
        return _type(type) + "[]" * len(list(type.iter_children()))
    return _name(type) if type.tag == "DW_TAG_base_type" else _type(type)


def _scope(die: Any, remark: str = "") -> Iterator[str]:
    """A heading, then the variables and the inner scopes. A block that has neither is left out."""
    children = list(die.iter_children())
    if _declaration(die) is not die:  # an inlined scope does not repeat what has no location
        repeated = {_declaration(child).offset for child in children}
        declared = (c for c in _declaration(die).iter_children() if c.tag == "DW_TAG_variable")
        children += [child for child in declared if child.offset not in repeated]
    lines = [
        f"({_type(_declaration(child))}) {_name(child)}"
        + " = <optimized out>" * ("DW_AT_location" not in child.attributes)
        for child in children
        if child.tag == "DW_TAG_variable"
        and "DW_AT_artificial" not in _declaration(child).attributes
    ]
    lines += [line for child in children if child.tag in _SCOPES for line in _scope(child)]
    if die.tag == "DW_TAG_subprogram":
        yield f"function {_name(die)}{remark}"
    elif die.tag == "DW_TAG_inlined_subroutine":
        yield f"function {_name(die)}, inlined at line {die.attributes['DW_AT_call_line'].value}"
    elif lines:
        yield "block"
    yield from (f"  {line}" for line in lines)

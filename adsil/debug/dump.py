"""The scopes and variables of an object, read back from its DWARF and listed as lldb would."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from adsil.backend.dwarf.elf import ObjectFile

_SCOPES = ("DW_TAG_subprogram", "DW_TAG_inlined_subroutine", "DW_TAG_lexical_block")


def dump_variables(object_code: bytes) -> str:
    file = ObjectFile(object_code)
    if not file.elf.has_section(".debug_info"):  # as there is no function
        return ""
    functions = [
        die
        for die in file.compile_unit().get_top_DIE().iter_children()
        if die.tag == "DW_TAG_subprogram" and "DW_AT_low_pc" in die.attributes
    ]
    return "".join(f"{line}\n" for function in functions for line in _scope(function))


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


def _scope(die: Any) -> Iterator[str]:
    """A heading, then the variables and the inner scopes. A block that has neither is left out."""
    children = list(die.iter_children())
    lines = [
        f"({_type(_declaration(child))}) {_name(child)}"
        + " = <optimized out>" * ("DW_AT_location" not in child.attributes)
        for child in children
        if child.tag == "DW_TAG_variable"
        and "DW_AT_artificial" not in _declaration(child).attributes
    ]
    lines += [line for child in children if child.tag in _SCOPES for line in _scope(child)]
    if die.tag == "DW_TAG_subprogram":
        yield f"function {_name(die)}"
    elif die.tag == "DW_TAG_inlined_subroutine":
        yield f"function {_name(die)}, inlined at line {die.attributes['DW_AT_call_line'].value}"
    elif lines:
        yield "block"
    yield from (f"  {line}" for line in lines)

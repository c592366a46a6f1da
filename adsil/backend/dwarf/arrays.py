"""An array variable's slot, which is its descriptor, and its type in DWARF.

The slot of an array of rank r has 2 + 3r words. The first 1 + r are what C sees: an address and r
sizes. The rest, for the debuggers' scripts, are the data's address, r sizes and r strides.

C has no strides. So an array that is not dense, or is empty, has C sizes of 0, and its C address is
that of the slot's second part plus `UNREADABLE`: a debugger's own indexing fails, and never lies.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from adsil.backend.dwarf.guards import NUMBER, leb128, unset_word
from adsil.backend.dwarf.variables import Local, array_of, basic_type
from adsil.backend.lowering.writer import Writer
from adsil.backend.text import quote
from adsil.ir.module import Value
from adsil.ir.types import Type

UNREADABLE = 1 << 55

_MARK = int.from_bytes(b"adsil", "big") << 21  # a number's bits go below
_LESS_ONE = "DW_OP_constu, 1, DW_OP_minus"
_NOP = b"\x96"
_CONSTANT = rb"\x10[\x80-\xff]{3}" + re.escape(leb128(_MARK)[3:])
# A location's length, a register and an offset, perhaps a field's offset, and what `mark` gives.
_MARKED_SLOT = re.compile(
    rb"[\0-\x6f]([\x70-\x91]%b(?:\x23%b)?)(%b)\x12\x27\x22" % (NUMBER, NUMBER, _CONSTANT)
)
_BOUND = re.compile(_CONSTANT + rb"(?=\x23)")


def slot_words(type: Type) -> int:
    return 2 + 3 * type.rank if type.rank else 1


def array_type(add: Callable[[str], str], local: Local, number: int) -> str:
    """A variable-length array such as `double[:, :]`, whose slot is marked with `number`.

    lldb cannot work out its sizes. Its script finds the slot by the name of an inner typedef.
    """

    def derived(tag: str, base: str, name: str = "") -> str:
        return add(f"!DIDerivedType(tag: DW_TAG_{tag}, name: {quote(name)}, baseType: {base})")

    type = local.type
    node = add(basic_type(type))
    if local.variable.subject:  # whose "no derivative", -0, gdb's script shows as 0
        node = derived("typedef", node, f"derivative_{type.scalar.dwarf}")
    # lldb takes an expression's length for its value, so the longer lower bound gives it no size.
    zero = f"DW_OP_constu, {_MARK}, DW_OP_dup, DW_OP_xor" + ", DW_OP_not" * 8
    size = f"DW_OP_constu, {_MARK + number}, DW_OP_plus_uconst, {{}}, DW_OP_deref"
    bounds = f"lowerBound: !DIExpression({zero}), upperBound: !DIExpression({size}, {_LESS_ONE})"
    node = array_of(add, node, [bounds.format(8 + 8 * axis) for axis in range(type.rank)])
    if type.rank > 1:  # lldb would index it wrongly; of an atomic type, it asks the script
        node = derived("atomic_type", node)
    node = derived("typedef", node, f"adsil_array_{number}")
    return derived("typedef", node, f"{type.scalar.dwarf}[{', '.join(':' * type.rank)}]")


def mark(number: int) -> str:
    """Operations that leave a slot's address as it is, and show `locate_sizes` where it is."""
    return f"DW_OP_constu, {_MARK + number}, DW_OP_dup, DW_OP_xor, DW_OP_plus"


def locate_sizes(object_code: bytes) -> bytes:
    """Put each marked slot's address into the bounds of its array's type.

    Only LLVM knows that address, and in an inlined frame it can link no type to a variable.
    """
    places = {constant: address for address, constant in _MARKED_SLOT.findall(object_code)}
    return _BOUND.sub(lambda m: places.get(m[0], m[0]).rjust(len(m[0]), _NOP), object_code)


def descriptor(writer: Writer, value: Value, slot: str) -> Iterator[str]:
    """The words of the slot at that address, for an array or a `ref`."""
    let, array, rank = writer.let, writer.array(value), value.type.rank
    address = shown = let(f"ptrtoint ptr {array.data} to i64")
    dense = present = let(f"icmp ne i64 {address}, 0")
    count = "1"
    for size, stride in zip(array.sizes[::-1], array.strides[::-1], strict=True):
        in_step, single = let(f"icmp eq i64 {stride}, {count}"), let(f"icmp eq i64 {size}, 1")
        dense = let(f"and i1 {dense}, {let(f'or i1 {in_step}, {single}')}")
        count = let(f"mul i64 {count}, {size}")
    if rank:
        dense = let(f"and i1 {dense}, {let(f'icmp ne i64 {count}, 0')}")
        tagged = let(f"add i64 {let(f'ptrtoint ptr {slot} to i64')}, {UNREADABLE + 8 + 8 * rank}")
        shown = let(f"select i1 {dense}, i64 {address}, i64 {tagged}")
    yield let(f"select i1 {present}, i64 {shown}, i64 {unset_word(value.type)}")
    if rank:
        yield from (let(f"select i1 {dense}, i64 {size}, i64 0") for size in array.sizes)
        yield from (address, *array.sizes, *array.strides)

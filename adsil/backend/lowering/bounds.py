"""Bounds checks. A run of literal indices is checked at once, which keeps wide code small."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from adsil.backend.lowering.writer import Writer
from adsil.ir import ops
from adsil.ir.analysis.memory import base_of
from adsil.ir.module import Block, Const, Instruction, Value
from adsil.ir.types import I64

_OUT_OF_RANGE = "index {} is out of range for an axis of size {}"
_SHORTEST_RUN = 4


class Bounds:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._runs: dict[Instruction, Sequence[Instruction]] = {}  # by first member; others: none
        for block in writer.function.blocks if writer.unit.options.optimises else ():
            for run in _runs(block):
                if len(run) >= _SHORTEST_RUN:
                    self._runs.update(dict.fromkeys(run, ()))
                    self._runs[run[0]] = run

    def check(self, access: Instruction) -> None:
        writer, run = self._writer, self._runs.get(access)
        if run:
            self._check_run(run)
        elif run is None and access.may_fail:
            site = self._site(access)
            for index, size in self._pairs(access):
                writer.fail_if(writer.let(f"icmp uge i64 {index}, {size}"), site, [index, size])

    def _site(self, access: Instruction) -> int:
        return self._writer.unit.site(access.loc, "IndexError", _OUT_OF_RANGE, [I64, I64])

    def _pairs(self, access: Instruction) -> Iterator[tuple[str, str]]:
        sizes = self._writer.array(access.operands[0]).sizes
        return zip(self._writer.operands(_indices(access)), sizes, strict=True)

    def _check_run(self, run: Sequence[Instruction]) -> None:
        """Tests only the highest indices. On failure, a table tells which access was the first."""
        writer, table = self._writer, []
        highest: dict[str, int] = {}
        places: dict[str, int] = {}
        for access in run:
            site = self._site(access)
            for index, size in self._pairs(access):
                highest[size] = max(highest.get(size, 0), int(index))
                table.append(f"i64 {site}, i64 {index}, i64 {places.setdefault(size, len(places))}")
        name = f"@adsil.indices{len(writer.unit.sites)}"
        words = f"[{3 * len(table)} x i64] [{', '.join(table)}]"
        writer.output.globals[name] = f"{name} = private constant {words}"
        outside = "false"
        for size, index in highest.items():
            outside = writer.let(f"or i1 {outside}, {writer.let(f'icmp uge i64 {index}, {size}')}")
        with writer.rarely(outside), writer.nowhere():
            sizes = writer.scratch(len(places))
            writer.store_words(sizes, list(places))
            arguments = "ptr %ctx", f"ptr {name}", f"ptr {sizes}"
            writer.support("void", "fail_first_outside", *arguments, effects="cold")
            writer.leave()


def _indices(access: Instruction) -> Sequence[Value]:
    return access.operands[1 : None if access.op is ops.get else -1]


def _is_literal(index: Value) -> bool:
    return isinstance(index, Const) and index.value is not None and index.value >= 0


def _runs(block: Block) -> Iterator[list[Instruction]]:
    """Checked accesses with nothing between them that could fail or be seen after a failure."""
    run: list[Instruction] = []
    made: set[Value] = set()  # since the run began, and so unknown at its start
    for instruction in block.instructions:
        op = instruction.op
        if op.is_debug or (op.is_pure and not instruction.may_fail):
            if op is ops.view or op is ops.reshape:
                made.add(instruction.result)
            continue
        is_access = op in (ops.get, ops.set_, ops.accumulate) and "field" not in instruction.attrs
        ends = not is_access
        if is_access and instruction.may_fail:
            ends = not all(map(_is_literal, _indices(instruction)))
            if not ends:
                if instruction.operands[0] in made or not run:
                    yield run
                    run, made = [], set()
                run.append(instruction)
        if is_access and op is not ops.get:
            origin = base_of(instruction.operands[0]).definition
            ends |= origin is None or not origin.op.allocates
        if ends and run:
            yield run
            run = []

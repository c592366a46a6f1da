"""Bounds checks. A run of literal indices is checked at once, which keeps wide code small."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from adsil.backend.lowering.writer import Writer
from adsil.ir import ops
from adsil.ir.analysis.memory import base_of
from adsil.ir.module import Block, Const, Instruction, Value
from adsil.ir.types import I64

_OUT_OF_RANGE = "index {1} is out of range for an axis of size {0}"
_SHORTEST_RUN = 4


class Bounds:
    """Emits bounds checks, merging runs of accesses and of `check`s of a literal index."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._runs: dict[Instruction, Sequence[Instruction]] = {}  # by first member; others: none
        for block in writer.function.blocks if writer.unit.options.optimises else ():
            for run in _runs(block):
                if len(run) >= _SHORTEST_RUN:
                    self._runs.update(dict.fromkeys(run, ()))
                    self._runs[run[0]] = run
        tests = {member.operands[0] for member in self._runs if member.op is ops.check}
        for instruction in writer.function.instructions() if tests else ():
            if instruction not in self._runs:
                tests.difference_update(instruction.uses())
        self.needless = {test.definition for test in tests}

    def covers(self, instruction: Instruction) -> bool:
        """Whether it is in a run. The first member checks them all."""
        run = self._runs.get(instruction)
        if run:
            self._check_run(run)
        return run is not None

    def check(self, access: Instruction) -> None:
        writer = self._writer
        if not self.covers(access) and access.may_fail:
            site = self._site(access)
            for index, size in self._pairs(access):
                writer.fail_if(writer.let(f"icmp uge i64 {index}, {size}"), site, [size, index])

    def _site(self, member: Instruction) -> int:
        error = member.attrs.get("error", "IndexError")
        message = member.attrs.get("message", _OUT_OF_RANGE)
        return self._writer.unit.site(member.loc, error, message, [I64, I64])

    def _pairs(self, member: Instruction) -> Iterator[tuple[str, str]]:
        writer = self._writer
        if member.op is ops.check:
            index, size = writer.operands(_comparison(member))
            return iter([(index, size)])
        sizes = writer.array(member.operands[0]).sizes
        return zip(writer.operands(_indices(member)), sizes, strict=True)

    def _check_run(self, run: Sequence[Instruction]) -> None:
        """Tests only the highest indices. On failure, a table tells which member was the first."""
        writer, table = self._writer, []
        highest: dict[str, int] = {}
        places: dict[str, int] = {}
        for member in run:
            site = self._site(member)
            for index, size in self._pairs(member):
                highest[size] = max(highest.get(size, 0), int(index))
                table.append(f"i64 {site}, i64 {index}, i64 {places.setdefault(size, len(places))}")
        name = f"@adsil.indices{len(writer.unit.sites)}"
        words = f"[{3 * len(table)} x i64] [{', '.join(table)}]"
        writer.output.globals[name] = f"{name} = private constant {words}"
        outside = "false"
        for size, top in highest.items():
            outside = writer.let(f"or i1 {outside}, {writer.let(f'icmp sge i64 {top}, {size}')}")
        with writer.rarely(outside), writer.nowhere():
            sizes = writer.scratch(len(places))
            writer.store_words(sizes, list(places))
            arguments = "ptr %ctx", f"ptr {name}", f"ptr {sizes}"
            writer.support("void", "fail_first_outside", *arguments, effects="cold")
            writer.leave()


def _indices(access: Instruction) -> Sequence[Value]:
    return access.operands[1 : None if access.op is ops.get else -1]


def _is_literal(index: Value) -> bool:
    return (
        isinstance(index, Const)
        and index.type is I64
        and index.value is not None
        and index.value >= 0
    )


def _comparison(check: Instruction) -> Sequence[Value]:
    """The literal and the size, if it checks just that and its message shows at most the size."""
    test = check.operands[0].definition
    if test is None or test.op is not ops.cmp or test.attrs["predicate"] != "lt":
        return ()
    fits = _is_literal(test.operands[0]) and check.operands[1:] in ([], test.operands[1:])
    return test.operands if fits else ()


def _subject(instruction: Instruction) -> Value | None:
    """The array or size that a member of a run needs. None if it cannot be one."""
    if instruction.op is ops.check:
        return next(iter(_comparison(instruction)[1:]), None)
    is_member = instruction.op in ops.ACCESSES and all(map(_is_literal, _indices(instruction)))
    return instruction.operands[0] if is_member else None


def _is_unseen(instruction: Instruction) -> bool:
    """Whether, after a failure, nobody could tell if it had run."""
    op = instruction.op
    if op is ops.set_ or op is ops.accumulate:
        origin = base_of(instruction.operands[0]).definition
        return origin is not None and origin.op.allocates and "field" not in instruction.attrs
    return op.is_pure or op.is_debug or op is ops.get or op is ops.check


def _runs(block: Block) -> Iterator[list[Instruction]]:
    """Members with nothing between them that could fail, or be seen after a failure."""
    run: list[Instruction] = []
    made: set[Value] = set()  # since the run began, and so unknown at its start
    for instruction in block.instructions:
        if instruction.may_fail:
            subject = _subject(instruction)
            if subject is None or subject in made or not run:
                yield run
                run, made = [], set()
            if subject is not None:
                run.append(instruction)
        if run and not _is_unseen(instruction):
            yield run
            run = []
        made.update(instruction.results)

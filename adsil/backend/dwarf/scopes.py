"""LLVM's metadata for files, frames, scopes and locations.

Each frame has a subprogram of its own, even where one function is inlined twice, and each scope is
a lexical block directly inside it.
"""

from __future__ import annotations

import itertools
import os

from adsil.backend.dwarf.macros import placeholders
from adsil.backend.text import Metadata, quote
from adsil.ir.source import Frame, Location, Scope

UNIT_NAME = "<adsil>"  # by which lldb's script knows our code

_WIDEST_COLUMN = 2**16 - 1  # LLVM refuses more


class CompileUnit:
    """The compile unit, and what its functions share."""

    def __init__(self, metadata: Metadata, optimised: bool) -> None:
        self.metadata = metadata
        self.add = metadata.add
        self.optimised = optimised
        self.node = metadata.reserve()
        self.array_numbers = itertools.count(1)
        self._files: dict[str, str] = {}

    def file(self, path: str) -> str:
        if path not in self._files:
            whole = path if path == UNIT_NAME else os.path.abspath(path)
            fields = f'filename: {quote(whole)}, directory: ""'
            self._files[path] = self.add(f"!DIFile({fields})")
        return self._files[path]

    def finish(self, has_variables: bool) -> str:
        macros = f", macros: {placeholders(self.add)}" if has_variables else ""
        # As Python, lldb would show no variables.
        self.metadata.define(
            self.node,
            f"distinct !DICompileUnit(language: DW_LANG_C99, "
            f'file: {self.file(UNIT_NAME)}, producer: "adsil", '
            f"emissionKind: FullDebug, nameTableKind: None{macros})",
        )
        flags = '!{i32 7, !"Dwarf Version", i32 5}', '!{i32 2, !"Debug Info Version", i32 3}'
        return (
            f"!llvm.dbg.cu = !{{{self.node}}}\n"
            f"!llvm.module.flags = !{{{', '.join(map(self.add, flags))}}}\n"
        )


class Scopes:
    """The frames and scopes of one function."""

    def __init__(self, unit: CompileUnit, frame: Frame) -> None:
        self.unit = unit
        self._add = unit.add
        self._subprograms: dict[Frame, str] = {}
        self._retained: dict[Frame, list[str]] = {}
        self._blocks: dict[Scope, str] = {}
        self._inlined_at: dict[Frame, str] = {}
        self.root = self.subprogram(frame)
        self.nowhere = self.position(frame, self.root)

    def subprogram(self, frame: Frame) -> str:
        if frame not in self._subprograms:
            self._subprograms[frame] = self.unit.metadata.reserve()
            self._retained[frame] = []
        return self._subprograms[frame]

    def block(self, scope: Scope) -> str:
        if scope not in self._blocks:
            self._blocks[scope] = self._lexical_block(self.subprogram(scope.frame), scope)
        return self._blocks[scope]

    def inner_block(self, scope: Scope) -> str:
        """A new, empty block in a scope. Debuggers put a line's breakpoint once in each block."""
        block = self._lexical_block(self.block(scope), scope)
        self.keep(scope.frame, block)
        return block

    def _lexical_block(self, parent: str, scope: Scope) -> str:
        return self._add(
            f"distinct !DILexicalBlock(scope: {parent}, file: {self.unit.file(scope.frame.file)}, "
            f"line: {scope.line}, column: {min(scope.column, _WIDEST_COLUMN)})"
        )

    def keep(self, frame: Frame, block: str) -> None:
        """LLVM and gdb drop a block that holds nothing, so import an empty namespace into it."""
        empty = self._add('!DINamespace(name: "adsil", scope: null)')
        fields = f"tag: DW_TAG_imported_module, scope: {block}, entity: {empty}"
        self.retain(frame, self._add(f"!DIImportedEntity({fields})"))

    def retain(self, frame: Frame, node: str) -> None:
        """List something in its subprogram, so that it is there even when optimised out."""
        self._retained[frame].append(node)

    def location(self, location: Location, block: str = "") -> str:
        """A line and column, by default in the block of its scope."""
        file, line, column, scope = location
        block = block or self.block(scope)
        if file != scope.frame.file:
            fields = f"scope: {block}, file: {self.unit.file(file)}, discriminator: 0"
            block = self._add(f"!DILexicalBlockFile({fields})")
        return self.position(scope.frame, block, line, column)

    def position(self, frame: Frame, block: str, line: int = 0, column: int = 0) -> str:
        """A place in one of a frame's blocks. Line 0 is no line."""
        fields = f"line: {line}, column: {min(column, _WIDEST_COLUMN)}, scope: {block}"
        if frame.caller is not None:
            fields += f", inlinedAt: {self._call_site(frame)}"
        return self._add(f"!DILocation({fields})")

    def _call_site(self, frame: Frame) -> str:
        missing = []
        outer = frame
        while outer.caller is not None and outer not in self._inlined_at:
            missing.append((outer, outer.caller))
            outer = outer.caller.scope.frame
        for callee, caller in reversed(missing):
            self._inlined_at[callee] = self.location(caller)
        return self._inlined_at[frame]

    def close(self) -> None:
        """Write the subprograms, now that all they retain is known."""
        signature = self._add(f"!DISubroutineType(types: {self._add('!{null}')})")
        flags = "DISPFlagDefinition" + " | DISPFlagOptimized" * self.unit.optimised
        for frame, node in self._subprograms.items():
            file = self.unit.file(frame.file)
            retained = self._add(f"!{{{', '.join(self._retained[frame])}}}")
            self.unit.metadata.define(
                node,
                f"distinct !DISubprogram(name: {quote(frame.name)}, scope: {file}, file: {file}, "
                f"line: {frame.line}, type: {signature}, spFlags: {flags}, "
                f"unit: {self.unit.node}, retainedNodes: {retained})",
            )

"""How to compile: what the environment asks for, and what earlier runs have shown to be needed."""

from __future__ import annotations

import os
from typing import NamedTuple


class Settings(NamedTuple):
    level: str = "2"  # "0", "g" or "2"
    debug: bool = False  # write DWARF
    exact: bool = False  # not the fast variant of adsil.ir.ops.derivative
    checkpoint: bool = False
    interpret: bool = False  # in place of machine code

    @classmethod
    def from_environment(cls) -> Settings:
        debug = os.environ.get("ADSIL_DEBUG", "") not in ("", "0")
        level = os.environ.get("ADSIL_OPT") or ("g" if debug else "2")
        if level not in ("0", "g", "2"):
            raise ValueError(f"ADSIL_OPT is {level!r}, but should be 0, g or 2")
        return cls(level, debug)

    def serves(self, wanted: Settings) -> bool:
        return self.exact >= wanted.exact and self.checkpoint >= wanted.checkpoint

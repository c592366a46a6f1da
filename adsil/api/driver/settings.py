"""How to compile: what the environment asks for, and what earlier runs have shown to be needed."""

from __future__ import annotations

import os
from typing import NamedTuple

from adsil.runtime.variants import Variant


class Settings(NamedTuple):
    level: str = "2"  # "0", "g" or "2"
    debug: bool = False  # write DWARF
    interpret: bool = False  # in place of machine code
    variants: frozenset[Variant] = frozenset()

    @classmethod
    def from_environment(cls) -> Settings:
        debug = os.environ.get("ADSIL_DEBUG", "") not in ("", "0")
        level = os.environ.get("ADSIL_OPT") or ("g" if debug else "2")
        if level not in ("0", "g", "2"):
            raise ValueError(f"ADSIL_OPT is {level!r}, but should be 0, g or 2")
        return cls(level, debug)

    def adding(self, *variants: Variant) -> Settings:
        return self._replace(variants=self.variants.union(variants))

    def serves(self, wanted: Settings) -> bool:
        """Whether code compiled so may make a call that needs the variants of `wanted`."""
        unasked = self.variants - wanted.variants
        return wanted.variants <= self.variants and all(extra.is_lasting for extra in unasked)

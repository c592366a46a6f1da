"""How to compile: what the environment asks for, and what earlier runs have shown to be needed."""

from __future__ import annotations

import os
from typing import NamedTuple

from adsil.runtime.variants import CHECKPOINTED, TWIN, Variant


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
        more = self._replace(variants=self.variants.union(variants))
        level = self.level.replace("2", "g")
        return more._replace(level=level, debug=True) if TWIN in variants else more

    @property
    def checkpoints(self) -> bool:
        return self.level == "2" and CHECKPOINTED in self.variants

    @property
    def has_twin(self) -> bool:
        """Whether a debugger would need other code, to see every variable."""
        return not self.interpret and (self.level == "2" or not self.debug)

    def serves(self, wanted: Settings) -> bool:
        """Whether code compiled so may make a call that needs the variants of `wanted`."""
        unasked = self.variants - wanted.variants
        return wanted.variants <= self.variants and all(extra.is_lasting for extra in unasked)

"""Compiled code in a form that can be cached. Loading it needs nothing else of the compiler."""

from __future__ import annotations

import json
from typing import Any, NamedTuple


class Artifact(NamedTuple):
    """Object files, and what a caller must know to use them. `compile_module` describes that."""

    objects: list[bytes]
    description: dict[str, Any]

    def to_bytes(self) -> bytes:
        head = json.dumps([self.description, [len(code) for code in self.objects]])
        return b"".join([head.encode(), b"\n", *self.objects])

    @classmethod
    def from_bytes(cls, content: bytes) -> Artifact:
        head, _, rest = content.partition(b"\n")
        description, lengths = json.loads(head)
        objects, start = [], 0
        for length in lengths:
            objects.append(rest[start : start + length])
            start += length
        return cls(objects, description)

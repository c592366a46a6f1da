"""Atomic writes, for the caches and for the commands' output."""

from __future__ import annotations

import os
from pathlib import Path

TEMPORARY_PREFIX = ".adsil-"


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Write all of `data`, or raise and leave `path` as it was. The umask applies to `mode`."""
    temporary = path.with_name(TEMPORARY_PREFIX + os.urandom(8).hex())
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)

"""Compiles the support code, and keeps the result where Python keeps this package's bytecode."""

from __future__ import annotations

import hashlib
import importlib
import importlib.util
import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from adsil.backend import machine

# Each part is one object. All depend on the core, and a program loads only those that it calls.
PARTS = {
    "core": ("pool", "blocks", "contexts", "arrays", "tapes"),
    "bridge": ("bridge",),
    "matmul": ("matmul",),
    "special": ("special",),
}
_DIGEST_BYTES = hashlib.sha256().digest_size


def optimised(part: str, target: Any) -> Any:
    """A part as an LLVM module."""
    from adsil.backend.support.translate import translate

    modules = [importlib.import_module(f"{__package__}.{name}") for name in PARTS[part]]
    module = machine.parse(translate(modules), target)
    machine.optimise(module, target)
    return module


def _digest(code: bytes) -> bytes:
    """Binds an object to this machine and to the source that it was made from."""
    sources = sorted([*Path(__file__).parent.glob("*.py"), Path(machine.__file__)])
    stamps = [(status.st_size, status.st_mtime_ns) for status in map(os.stat, sources)]
    return hashlib.sha256(f"{machine.host_key()} {stamps}".encode() + code).digest()


def object_code(part: str) -> bytes:
    """A part, ready to load. A kept copy that is stale or damaged is replaced."""
    host = hashlib.sha256(machine.host_key().encode()).hexdigest()[:12]
    path = Path(importlib.util.cache_from_source(__file__)).with_name(f"{part}.{host}.o")
    with suppress(OSError):
        kept = path.read_bytes()
        if kept[:_DIGEST_BYTES] == _digest(kept[_DIGEST_BYTES:]):
            return kept[_DIGEST_BYTES:]
    target = machine.target(2, True)
    code: bytes = target.emit_object(optimised(part, target))
    draft = path.with_suffix(f".{os.getpid()}.{threading.get_ident()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(_digest(code) + code)
        draft.replace(path)
    except OSError:
        with suppress(OSError):
            draft.unlink()
    return code

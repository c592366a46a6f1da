"""Compiles the support code. It belongs to the installation, so it is kept beside the bytecode."""

from __future__ import annotations

import hashlib
import importlib
import importlib.util
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from adsil.backend import machine
from adsil.files import write_atomically

# Each part is one object. All depend on the core, and a program loads only those that it calls.
PARTS = {
    "core": ("pool", "blocks", "contexts", "arrays", "tapes"),
    "bridge": ("bridge",),
    "matmul": ("matmul",),
    "parallel": ("parallel", "helpers", "pacing"),
    "special": ("special",),
    "standalone": ("standalone",),
}
_NEED_LOOP_PASSES = ("matmul",)  # the rest compile three times as fast without them
_PACKAGE = Path(__file__).parents[2]
_SOURCES = ("backend/support/*.py", "backend/machine.py", "backend/text.py", "ir/ops/*.py")
_DIGEST_BYTES = hashlib.sha256().digest_size


def optimised(part: str, target: Any, beside: Any = None) -> Any:
    """A part as an LLVM module, which can be linked into the module `beside`."""
    from adsil.backend.support.translate import translate

    modules = [importlib.import_module(f"{__package__}.{name}") for name in PARTS[part]]
    module = machine.parse(translate(modules), target, beside)
    if part in _NEED_LOOP_PASSES:
        machine.optimise(module, target, level=2)
    else:
        machine.tidy(module, target)
    return module


def compile_part(part: str) -> bytes:
    target = machine.target(True, True)
    code: bytes = target.emit_object(optimised(part, target))
    return code


@cache
def version() -> str:
    """Changes with the machine, and with any source that goes into an object."""
    digest = hashlib.sha256(machine.host_key().encode())
    for path in sorted(path for pattern in _SOURCES for path in _PACKAGE.glob(pattern)):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _home(part: str) -> Path:
    """Whoever can write there can write this package's bytecode, so it earns the same trust."""
    host = hashlib.sha256(machine.host_key().encode()).hexdigest()[:12]
    return Path(importlib.util.cache_from_source(__file__)).with_name(f"{part}.{host}.o")


def _seal(part: str, code: bytes) -> bytes:
    return hashlib.sha256(f"{version()} {part}".encode() + code).digest()


def installed(part: str) -> bytes | None:
    """The object that `install` kept, unless it is stale or damaged."""
    with suppress(OSError):
        kept = _home(part).read_bytes()
        if kept[:_DIGEST_BYTES] == _seal(part, kept[_DIGEST_BYTES:]):
            return kept[_DIGEST_BYTES:]
    return None


def install(part: str, code: bytes) -> bool:
    """False if the installation cannot be written."""
    path = _home(part)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, _seal(part, code) + code)
    except OSError:
        return False
    return True


if __name__ == "__main__":
    loaded = PARTS.keys() - {"standalone"}
    raise SystemExit(not all(installed(p) or install(p, compile_part(p)) for p in loaded))

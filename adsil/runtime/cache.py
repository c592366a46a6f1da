"""Compiled code on disk, shared between processes.

A *bucket* is a folder for one function and one kind of call. Each file in it is an entry: a
checksum, a JSON description and machine code. The cache only ever saves time: an entry that is
damaged is dropped, and a folder that is full, read-only or not the user's own is done without.
"""

from __future__ import annotations

import hashlib
import importlib.util
import json
import os
import sys
from collections.abc import Container, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from adsil._version import __version__
from adsil.files import TEMPORARY_PREFIX, write_atomically

ENTRIES_PER_BUCKET = 32
MAX_BYTES = 512 << 20
_SWEEP_ONE_IN = 64  # measuring the whole cache is too slow to do on every write
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def directory() -> str:
    if chosen := os.environ.get("ADSIL_CACHE_DIR"):
        return chosen
    import platformdirs

    return platformdirs.user_cache_dir("adsil")


def _scipy_version() -> str:
    """Its whole version file, since to import SciPy or its metadata is slow."""
    found = importlib.util.find_spec("scipy")
    if not (found and found.origin):
        return ""
    file = Path(found.origin).with_name("version.py")
    return file.read_text(errors="replace") if file.is_file() else ""


@cache
def _compiler_stamp() -> str:
    """Changes with adsil's own source, which a version number misses in a checkout."""
    package = os.path.dirname(os.path.dirname(__file__))
    is_checkout = not os.path.isdir(os.path.join(package, "passes"))
    beside = [os.path.join(os.path.dirname(package), "passes")] if is_checkout else []
    stamps = [__version__, sys.version, np.__version__, _scipy_version()]
    folders = [package, *beside]
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    with suppress(FileNotFoundError):  # an editor's passing file
                        status = entry.stat()
                        stamps.append(f"{entry.name} {status.st_size} {status.st_mtime_ns}")
                elif entry.name != "__pycache__":
                    folders.append(entry.path)
    return "\n".join(sorted(stamps))


def _is_private(status: os.stat_result) -> bool:
    """Entries are run as code, so nobody else may have been able to write them."""
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022


def _newest_first(folder: str) -> list[os.DirEntry[str]]:
    """The entries in a folder, which another process may be emptying."""
    dated = []
    with suppress(OSError), os.scandir(folder) as files:
        for file in files:
            with suppress(OSError):
                dated.append((file.stat().st_mtime_ns, file))
    return [file for _, file in sorted(dated, key=lambda pair: -pair[0])]


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


class CacheBucket:
    """The entries for one key."""

    def __init__(self, key: str) -> None:
        digest = hashlib.sha256(f"{_compiler_stamp()}\n{key}".encode(errors="backslashreplace"))
        self._root = directory()
        self._folder = os.path.join(self._root, "code-" + digest.hexdigest()[:40])

    def entries(self, known: Container[str] = ()) -> Iterator[tuple[str, Any, bytes]]:
        """The name, description and code of each sound entry that is not known, newest first."""
        for found in _newest_first(self._folder):
            if not found.name.endswith(".entry") or found.name in known:
                continue
            try:
                with open(found.path, "rb") as file:
                    content = file.read() if _is_private(os.fstat(file.fileno())) else b""
            except OSError:
                continue
            checksum, body = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if self._checksum(body) != checksum:
                _remove(found.path)
                continue
            description, _, code = body.partition(b"\n")
            yield found.name, json.loads(description), code

    def add(self, description: Any, code: bytes) -> str:
        """Store an entry if that is possible, and give its name."""
        body = json.dumps(description).encode() + b"\n" + code
        checksum = self._checksum(body)
        name = checksum.hex()[:40] + ".entry"
        try:
            os.makedirs(self._root, 0o700, exist_ok=True)
            os.makedirs(self._folder, 0o700, exist_ok=True)
            write_atomically(Path(self._folder, name), checksum + body, 0o600)
        except OSError:
            return name
        for old in _newest_first(self._folder)[ENTRIES_PER_BUCKET:]:
            _remove(old.path)
        if checksum[0] % _SWEEP_ONE_IN == 0:
            sweep(self._root, MAX_BYTES)
        return name

    def _checksum(self, body: bytes) -> bytes:
        """Covers the bucket's name too, so that an entry is worthless anywhere else."""
        return hashlib.sha256(os.path.basename(self._folder).encode() + body).digest()


def sweep(root: str, limit: int) -> None:
    """Keep the buckets written most recently, up to `limit` bytes. Other files are not ours."""
    total = 0
    for bucket in _newest_first(root):
        if not bucket.name.startswith("code-"):
            continue
        files = [
            file
            for file in _newest_first(bucket.path)
            if file.name.endswith(".entry") or file.name.startswith(TEMPORARY_PREFIX)
        ]
        total += sum(file.stat().st_size for file in files)
        if total > limit:
            for file in files:
                _remove(file.path)
            with suppress(OSError):
                os.rmdir(bucket.path)

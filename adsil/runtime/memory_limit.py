"""How much memory this process may use."""

import os
import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_LIMIT_FILES = {"cgroup2": "memory.max", "cgroup": "memory.limit_in_bytes"}  # by file system


def memory_limit() -> int:
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min(machine, cgroup_limit() or machine)


def free_memory() -> int:
    """Roughly how much more it may take now, under `ulimit -v` too."""
    page, free = os.sysconf("SC_PAGE_SIZE"), [memory_limit()]
    with suppress(OSError, ValueError, TypeError):
        mapped, resident = map(int, Path("/proc/self/statm").read_text().split()[:2])
        free.append(memory_limit() - resident * page)
        for kind in resource.RLIMIT_AS, resource.RLIMIT_DATA:
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                free.append(limit - mapped * page)
        if available := re.search(r"MemAvailable: *(\d+) kB", Path("/proc/meminfo").read_text()):
            free.append(int(available[1]) << 10)
    return max(min(free), 0)


def cgroup_limit(process: Path = Path("/proc/self")) -> int | None:
    """The lowest limit of the process's own cgroup and those above it, as under Slurm."""
    limits = []
    with suppress(OSError, ValueError):
        for file in _limit_files(process):
            with suppress(OSError, ValueError):  # no such controller there, or "max"
                limits.append(int(file.read_text()))
    return min(limits, default=None)


def _limit_files(process: Path) -> Iterator[Path]:
    groups = {}
    for line in os.fsdecode((process / "cgroup").read_bytes()).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in os.fsdecode((process / "mountinfo").read_bytes()).splitlines():
        mount, _, system = line.partition(" - ")
        kind = system.partition(" ")[0]
        if kind in groups:
            root, point = (Path(_unescaped(field)) for field in mount.split()[3:5])
            own = groups[kind]
            is_inside = own.is_relative_to(root) and ".." not in own.parts
            inner = own.relative_to(root) if is_inside else Path()
            yield from (point / group / _LIMIT_FILES[kind] for group in (inner, *inner.parents))


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)

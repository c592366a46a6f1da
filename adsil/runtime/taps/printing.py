"""The tap behind `id_print`. A record is a heading and a value, written at one go."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TextIO

import numpy as np

from adsil.runtime import trees

LOCK = threading.RLock()


@dataclass(frozen=True)
class Printer:
    file: str
    line: int
    stream: TextIO | None
    threshold: int | None
    labels: tuple[tuple[str, Any], ...]

    def __call__(self, value: Any, transforms: Sequence[tuple[str, Mapping[str, Any]]]) -> None:
        devices = [str(settings["device"]) for kind, settings in transforms if kind == "pmap"]
        heading = [f"{os.path.basename(self.file)}:{self.line}"]
        if devices:
            heading.append(f"device: {'.'.join(reversed(devices))}")
        if transforms:
            heading.append(f"transforms: {', '.join(_describe(*each) for each in transforms)}")
        heading += [f"{name}: {label}" for name, label in self.labels]
        stream = self.stream or sys.stdout
        record = f"{'  '.join(heading)}\n{self._show(value)}\n"
        with LOCK:
            stream.write(record)
            getattr(stream, "flush", bool)()

    def _show(self, value: Any) -> str:
        cls: type = type(value)
        if isinstance(value, np.ndarray):
            return np.array2string(value, threshold=self.threshold)
        if not trees.is_node(cls):
            return repr(value.item() if isinstance(value, np.generic) else value)
        parts = {key: self._show(child) for key, child in trees.parts(value).items()}
        if cls is tuple or cls is list:
            items = ", ".join(parts.values())
            return f"[{items}]" if cls is list else f"({items}{',' * (len(parts) == 1)})"
        if cls in trees.DICTS:
            return "{" + ", ".join(f"{key!r}: {text}" for key, text in parts.items()) + "}"
        fields = zip(getattr(cls, "_fields", parts), parts.values(), strict=True)
        return f"{cls.__name__}({', '.join(f'{name}={text}' for name, text in fields)})"


def _describe(kind: str, settings: Mapping[str, Any]) -> str:
    details = [] if settings.get("axis_name") is None else [str(settings["axis_name"])]
    if "mask" in settings and not settings["mask"].all():
        details.append(f"mask={settings['mask'].astype(int).tolist()}")
    return f"{kind}({', '.join(details)})" if details else kind

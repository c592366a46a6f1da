"""Results and gradients, whatever their structure, as JSON and as text."""

from __future__ import annotations

import dataclasses
import enum
import json
import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any

_MOST_ELEMENTS_SHOWN = 1000


def _fields(value: Any) -> Mapping[str, Any] | None:
    """The named parts of a named tuple, a dataclass or a plain object."""
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if callable(value) and hasattr(value, "__name__"):
        return None
    return None if isinstance(value, enum.Enum) else getattr(value, "__dict__", None)


def plain(value: Any) -> Any:
    """Numbers, strings, None, lists and dicts only."""
    if hasattr(value, "tolist"):
        return value.tolist()
    parts = value if isinstance(value, Mapping) else _fields(value)
    if parts is not None:
        return {str(key): plain(part) for key, part in parts.items()}
    if isinstance(value, tuple | list):
        return [plain(part) for part in value]
    return value if isinstance(value, float | int | str | None) else str(value)


def print_json(value: object) -> None:
    print(json.dumps(plain(value)))


def leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Each number, array or other leaf with its path, such as `car.wheels[0].radius`."""
    if isinstance(value, Mapping):
        parts = {f"{path}[{key!r}]": part for key, part in value.items()}
    elif (fields := _fields(value)) is not None:
        parts = {f"{path}.{key}": part for key, part in fields.items()}
    elif isinstance(value, tuple | list):
        parts = {f"{path}[{index}]": part for index, part in enumerate(value)}
    else:
        yield path, value
        return
    for inner, part in parts.items():
        yield from leaves(inner, part)


def as_text(value: Any, indent: int = 0) -> str:
    """One leaf, with every digit. Rows after the first are indented."""
    if not getattr(value, "ndim", 0):
        value = plain(value)
        return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
    import numpy as np

    return np.array2string(
        value,
        max_line_width=100 if sys.stdout.isatty() else sys.maxsize,
        separator=", ",
        prefix=" " * indent,
        formatter={"all": as_text},
        threshold=_MOST_ELEMENTS_SHOWN,
    )


def print_named(name: str, value: object) -> None:
    print(f"{name} = {as_text(value, len(name) + 3)}")


def is_finite(value: Any) -> bool:
    """Whether no float in the leaf is NaN or infinite."""
    if isinstance(value, float):
        return math.isfinite(value)
    return not hasattr(value, "dtype") or bool((abs(value) < math.inf).all())

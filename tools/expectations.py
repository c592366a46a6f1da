"""`--verify-diagnostics`: errors are checked against `// expected-error {{text}}` comments."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from adsil.ir.errors import Diagnostic

_EXPECTATION = re.compile(r"expected-error\s*(?:@([-+]\d{1,9}|above|below))?\s*\{\{(.*?)\}\}(?!\})")


def _expectations(lines: Sequence[str]) -> Iterator[tuple[int, re.Match[str], int]]:
    """Each comment's line and match, and the line that it is about."""
    for number, line in enumerate(lines, start=1):
        for match in _EXPECTATION.finditer(line, len(line.partition("//")[0])):
            if match[1] in ("above", "below"):
                step = 1 if match[1] == "below" else -1
                target = number + step
                while 1 <= target <= len(lines) and _is_only_expectation(lines[target - 1]):
                    target += step
            else:
                target = number + int(match[1] or 0)
            yield number, match, target


def _is_only_expectation(line: str) -> bool:
    return line.lstrip().startswith("//") and "expected-error" in line


def surprises(text: str, file: str, errors: Sequence[Diagnostic]) -> list[Diagnostic]:
    """The errors that no comment expects, and the comments whose error did not come."""
    unexpected, missing = list(errors), []
    for number, match, target in _expectations(text.split("\n")):
        for error in unexpected:
            if (error.file, error.line) == (file, target) and match[2] in error.message:
                unexpected.remove(error)
                break
        else:
            message = f'the expected error "{match[2]}" was not produced'
            missing.append(Diagnostic(message, file, number, match.start() + 1, len(match[0])))
    return unexpected + missing

"""Errors at a place in a user's file, and how they are shown."""

from __future__ import annotations

import linecache
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from adsil.ir.source import Location


@dataclass(frozen=True)
class Diagnostic:
    """One message. `text` is the source line, where it cannot be read from `file`."""

    message: str
    file: str
    line: int = 1
    column: int = 1
    width: int = 1
    notes: Sequence[str] = ()
    help: str = ""
    text: str | None = None

    @classmethod
    def at(cls, location: Location, message: str, width: int = 1, help: str = "") -> Diagnostic:
        """A message at an instruction's location, with a note for each inlined call."""
        notes = tuple(
            f"called from {site.file}:{site.line}, in {site.scope.frame.written_name}"
            for site in location.callers()
        )
        return cls(message, location.file, location.line, location.column, width, notes, help)

    def __str__(self) -> str:
        lines = [f"{self.file}:{self.line}:{self.column}: error: {self.message}"]
        text = linecache.getline(self.file, self.line) if self.text is None else self.text
        if text := text.rstrip():
            indent = "".join(c if c == "\t" else " " for c in text[: self.column - 1])
            lines += [text, indent + "^".ljust(min(self.width, len(text) - len(indent)), "~")]
        lines += [f"note: {note}" for note in self.notes]
        return "\n".join([*lines, f"help: {self.help}"] if self.help else lines)


class CompileError(Exception):
    """adsil cannot compile this. The message lists every place at fault, each with its line."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = list(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class DerivativeError(Exception):
    """The path that a call took hides the function's slope, and adsil cannot find it."""

    @classmethod
    def at(cls, diagnostic: Diagnostic) -> DerivativeError:
        error = cls(str(diagnostic))
        error.__dict__["adsil_diagnostic"] = diagnostic
        return error


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A help line for a misspelt word, or ''."""
    from difflib import get_close_matches

    matches = get_close_matches(word[:100], list(known), 1, cutoff)
    return f"did you mean '{matches[0]}'?" if matches else ""


def refusal(location: Location, message: str, help: str = "") -> CompileError:
    return CompileError([Diagnostic.at(location, message, help=help)])


def located(error: BaseException, diagnostic: Diagnostic) -> BaseException:
    """Mark an error of the running program with its place, which tracebacks then show."""
    error.add_note(str(diagnostic))
    error.__dict__["adsil_diagnostic"] = diagnostic
    return error


def diagnostic_of(error: BaseException) -> Diagnostic | None:
    return error.__dict__.get("adsil_diagnostic")

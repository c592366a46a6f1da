"""Lays out the report. Every piece of the user's text is escaped where it is put in."""

from __future__ import annotations

import linecache
import os
from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from adsil.debug.explain.diagnosis import Diagnosis
from adsil.debug.explain.explosions import curves_of
from adsil.debug.report.contents import Assignment, assignments_of, element_at, spell
from adsil.debug.report.plot import figure
from adsil.files import write_atomically

MOST_ON_A_LINE = 8
MOST_INPUTS = 100
MOST_LOOPS = 60
CONTEXT = 3  # lines shown around each that has something to say
LONGEST_GAP = 30  # between two of those, that is shown whole
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


class Report:
    """The page about one gradient. It shows itself in a notebook."""

    def __init__(self, title: str, diagnosis: Diagnosis) -> None:
        self._title, self._body = title, _body(title, diagnosis)
        self._text = "\n".join(map(str, filter(None, [diagnosis.fault, *diagnosis.findings])))

    def __repr__(self) -> str:
        return f"<the report on the gradient of {self._title}>\n{self._text}".strip()

    def _repr_html_(self) -> str:
        style = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
        return f'<style>{style}</style>\n<div class="adsil-report">\n{self._body}\n</div>\n'

    def _document(self) -> bytes:
        head = (
            '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
            '<meta name="viewport" content="width=device-width">'
            '<meta name="color-scheme" content="light dark">'
            f'<title>{escape(self._title)}</title><body style="margin: 0">'
        )
        return f"{head}{self._repr_html_()}</html>\n".encode(errors="replace")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page as one HTML file that needs nothing else."""
        write_atomically(Path(path).resolve(), self._document())


def _body(title: str, diagnosis: Diagnosis) -> str:
    fault, findings, (table, starts, _) = diagnosis.fault, diagnosis.findings, diagnosis.profile
    assignments, loops = assignments_of(table, starts), curves_of(table, starts)
    blamed = [(fault.file, fault.line)] if fault else []
    remarked = [(finding.file, finding.line) for finding in findings]
    lines = {*assignments, *loops, *blamed, *remarked}
    in_order = dict.fromkeys(file for file, _ in (*assignments, *loops, *blamed, *remarked))
    numbers = {file: number for number, file in enumerate(in_order)}

    def anchor(file: str, line: int) -> str:
        return f"f{numbers[file]}-{line}"

    def link(file: str, line: int) -> str:
        return f'<a href="#{anchor(file, line)}">{escape(file)}:{line}</a>'

    body = [f"<h1>The gradient of <code>{escape(title)}</code></h1>"]
    body.append(f"<p>The result is <b>{diagnosis.value!r}</b>.</p>")
    if fault:
        heading = f"<h2>The gradient is not finite, because of {link(*blamed[0])}</h2>"
        body.append(f'<section id="fault">{heading}<pre>{escape(str(fault))}</pre></section>')
    if findings:
        items = (f"<li>{link(f.file, f.line)}: {escape(f.message)}" for f in findings)
        body.append(f'<ul id="findings">{"".join(items)}</ul>')
    body += ['<div class="panels">', *_inputs(diagnosis)]
    for loop, curves in list(loops.items())[:MOST_LOOPS]:
        source = escape(linecache.getline(*loop).strip())
        caption = f"<figcaption><code>{source}</code> {link(*loop)}</figcaption>"
        body.append(f"<figure>{caption}{figure(curves)}</figure>")
    body += ["</div>", _more(len(loops) - MOST_LOOPS, "loops")]
    which = "the last value that it assigned"
    if fault and (fault.iterations or fault.lanes or fault.devices):
        counts = ", ".join(
            f"{kind.replace('loop', 'iteration')} {n}" for _, kind, n in fault._loops
        )
        which = f"its value <b>at the fault, in {counts}</b>, or outside that its last"
    body.append(
        f"<p>Beside each line: {which}, and "
        '<span class="d">∂ the change in the result per unit nudge to that value</span>.</p>'
    )
    for file in numbers:
        body.append(f'<h2>{escape(file)}</h2><table class="source">')
        marked = sorted(n for own, n in lines if own == file)
        shown = {n + k for n in marked for k in range(-CONTEXT, CONTEXT + 1)}
        shown.update(*(range(a, b) for a, b in pairwise(marked) if b - a <= LONGEST_GAP))
        for line in sorted(n for n in shown if linecache.getline(file, n) or (file, n) in lines):
            classes = ["blamed"] * ((file, line) in blamed)
            classes += ["remarked"] * ((file, line) in remarked)
            classes += ["after-gap"] * (line - 1 not in shown)
            body.append(
                f'<tr id="{anchor(file, line)}" class="{" ".join(classes)}"><th>{line}'
                f"<td><pre>{escape(linecache.getline(file, line).rstrip())}</pre>"
                f"<td>{''.join(_notes(assignments.get((file, line), [])))}"
            )
        body.append("</table>")
    return "\n".join(body)


def _inputs(diagnosis: Diagnosis) -> Iterator[str]:
    call, gradients = diagnosis.call, diagnosis.gradients
    yield '<table id="inputs"><tr><th>Input<th>Value<th>Derivative'
    for n, gradient in list(gradients.items())[:MOST_INPUTS]:
        value, derivative = map(_summary, (call.arguments[n], gradient))
        look = "d" if np.isfinite(gradient).all() else "bad"
        name = escape(call.names[n])
        yield f'<tr><td><code>{name}</code><td>{value}<td class="{look}">{derivative}'
    yield f"<tr><td>{_more(len(gradients) - MOST_INPUTS, 'inputs')}</table>"


def _summary(numbers: Any) -> str:
    flat, shape = np.ravel(numbers), np.shape(numbers)
    bad = np.flatnonzero(~np.isfinite(flat))[: bool(shape)]
    return spell(flat[:3].tolist(), shape) + "".join(element_at(n, shape, flat[n]) for n in bad)


def _notes(assignments: Sequence[Assignment]) -> Iterator[str]:
    for name, value, derivative, times, is_spoilt, is_focused in assignments[:MOST_ON_A_LINE]:
        look = "bad" if is_spoilt else "d"
        parts = [f"<code>{escape(name)}</code> = {value}"]
        parts += [f'<span class="{look}">∂ {derivative}</span>'] if derivative else []
        when = "at the fault" if is_focused else f"last of {times:,}"
        parts += [f"<small>{when}</small>"] if times > 1 else []
        yield f'<div class="variable">{" ".join(parts)}</div>'
    yield _more(len(assignments) - MOST_ON_A_LINE, "variables")


def _more(count: int, things: str) -> str:
    return f"<small>and {count:,} more {things}</small>" if count > 0 else ""

"""`--emit dot`: each function's control-flow graph, for Graphviz."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from adsil.ir.module import Function, Module
from adsil.ir.printer import FunctionText, symbol


def control_flow_graph(module: Module) -> str:
    lines = ["digraph {", '  node [shape=box, fontname="monospace"]']
    for number, function in enumerate(module.functions.values()):
        lines.append(f"  subgraph cluster_{number} {{")
        lines += (f"    {line}" for line in _statements(function, f"f{number}"))
        lines.append("  }")
    return "\n".join([*lines, "}\n"])


def _statements(function: Function, prefix: str) -> Iterator[str]:
    text = FunctionText(function, function.frame.file)
    nodes = {block: f"{prefix}_{n}" for n, block in enumerate(function.blocks)}
    yield f"label={_label([symbol(function.name)])}"
    for block, node in nodes.items():
        lines = text.lines[text.row(block) : text.row(block.terminator) + 1]
        yield f"{node} [label={_label(lines)}]"
    for block, node in nodes.items():
        edges = block.terminator.edges
        for edge, outcome in zip(edges, ("true", "false"), strict=False):
            yield f"{node} -> {nodes[edge.block]}" + (f' [label="{outcome}"]' if edges[1:] else "")


def _label(lines: Iterable[str]) -> str:
    """Left-justified lines of plain text. Graphviz reads escapes and entities in a label."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "".join(f"{line.translate(escapes)}\\l" for line in lines) + '"'

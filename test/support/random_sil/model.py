"""A program as its author would think of it: blocks of statements on mutable variables.

An expression is a literal, a variable's name, or a tuple of an operation and its operands.
`("get", memory, *indices)` reads an element; `("new", *sizes)` makes an array of zeros.
"""

from dataclasses import dataclass, field

FLOAT, INT, REF, VECTOR, MATRIX = "f64", "i64", "ref<f64>", "array<f64>", "array<f64, 2>"
RANKS = {REF: 0, VECTOR: 1, MATRIX: 2}


@dataclass
class Statement:
    """One line.

    assign: targets[0] = operands[0]             store: targets[0][*operands[:-1]] = operands[-1]
    declare: targets[0] is a new ref             call: targets = callee(*operands)
    jump: to blocks[0]                           branch: to blocks[0] if operands[0] else blocks[1]
    return: operands
    """

    kind: str
    line: int
    targets: tuple = ()
    operands: tuple = ()
    blocks: tuple = ()
    callee: str = ""


@dataclass(eq=False)
class Block:
    label: str
    usable: list  # the variables that are assigned on every path to here, or some of them
    statements: list = field(default_factory=list)


@dataclass
class Function:
    name: str
    line: int
    parameters: list
    result_count: int
    types: dict = field(default_factory=dict)  # of every variable, by name
    blocks: list = field(default_factory=list)

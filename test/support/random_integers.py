"""Random integer arithmetic as IR text, and its values by brute force."""

from adsil.ir import ops
from adsil.ir.module import Const

OPERATIONS = ("add", "add", "sub", "sub", "mul", "min", "max", "floor_div", "floor_mod", "select")


def arithmetic(rng, names, count):
    """`count` instructions on the named integers. Their results join `names`."""
    lines = []
    for _ in range(count):
        op, result = rng.choice(OPERATIONS), f"%v{len(names)}"
        a, b, c, d = (
            rng.choice(names) if rng.random() < 0.7 else rng.randint(-1, 3) for _ in range(4)
        )
        if op == "select":
            lines += [f"{result}c = cmp {rng.choice(['lt', 'ge', 'eq'])} {c}, {d}"]
            op = f"select {result}c,"
        lines.append(f"{result} = {op} {a}, {b}")
        names.append(result)
    return "\n".join(lines)


def trace(function, arguments):
    """Each value with each number that it takes in one run, which ends early at an error."""
    numbers = {}
    block, given = function.entry, arguments

    def number(value):
        return value.value if isinstance(value, Const) else numbers[value]

    while True:
        numbers.update(zip(block.params, given, strict=True))
        yield from zip(block.params, given, strict=True)
        for instruction in block.instructions[:-1]:
            op, operands = instruction.op, [*map(number, instruction.operands)]
            if op in (ops.floor_div, ops.floor_mod) and not operands[1]:
                return
            evaluate = ops.PREDICATES[instruction.attrs["predicate"]] if op is ops.cmp else None
            numbers[instruction.result] = result = (evaluate or op.evaluate)(*operands)
            if abs(result) >= 2**30:
                return
            yield instruction.result, result
        jump = block.terminator
        if not jump.edges:
            return
        edge = jump.edges[jump.op is ops.cond_br and not number(jump.operands[0])]
        block, given = edge.block, [*map(number, edge.args)]

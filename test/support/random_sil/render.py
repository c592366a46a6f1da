"""Writes the functions as .sil: in SSA form, with a `debug_value` wherever a variable changes."""

import itertools

from support.random_sil.model import FLOAT, INT, RANKS


def render(functions, crowded=False):
    """With `crowded`, all the code is at two locations, so that scopes clash."""
    texts = [_Renderer(function, crowded).text() for function in functions]
    return "\n\n".join(['source "random.src"', *texts]) + "\n"


def _origins(function):
    """For each block and variable, the block in which its value was assigned or merged."""
    entry = function.blocks[0]
    origins = {block: {} for block in function.blocks}
    origins[entry] = dict.fromkeys(function.parameters, (entry, "start"))
    leaving = {}
    changed = True
    while changed:
        changed = False
        for block in function.blocks:
            sources = [
                values
                for source, values in leaving.items()
                if block in source.statements[-1].blocks
            ]
            if block is not entry and not sources:
                continue
            for name in block.usable if block is not entry else ():
                found = {values[name] for values in sources}
                merged = len(found) > 1 or origins[block].get(name) == (block, "start")
                origins[block][name] = (block, "start") if merged else found.pop()
            assigned = [n for s in block.statements if s.kind != "store" for n in s.targets]
            values = origins[block] | dict.fromkeys(assigned, (block, "end"))
            changed |= leaving.get(block) != values
            leaving[block] = values
    return origins


class _Renderer:
    def __init__(self, function, crowded):
        self.function, self.crowded = function, crowded
        self.origins = _origins(function)
        self.numbers = itertools.count()
        self.lines = []
        self.values = {}  # of the variables, at this point
        self.ends = {}  # the same at the end of each block
        self.line = function.line

    def merged(self, block):
        return [name for name, origin in self.origins[block].items() if origin == (block, "start")]

    def parameters(self, block):
        types = self.function.types
        return ", ".join(f"%{name}.{block.label}: {types[name]}" for name in self.merged(block))

    def text(self):
        function, entry = self.function, self.function.blocks[0]
        texts, pending = {}, [entry]
        for block in pending:  # breadth first, so a block comes after those that dominate it
            self.block(block)
            texts[block], self.lines = self.lines, []
            pending += dict.fromkeys(b for b in block.statements[-1].blocks if b not in pending)
        results = ("", " -> f64", " -> (f64, f64)")[function.result_count]
        head = f"func @{function.name}({self.parameters(entry)}){results} loc({function.line}:1) {{"
        return "\n".join([head, *(line for b in function.blocks for line in texts[b]), "}"])

    def block(self, block):
        is_entry = block is self.function.blocks[0]
        parameters = "" if is_entry else self.parameters(block)
        self.lines.append(f"{block.label}({parameters}):" if parameters else f"{block.label}:")
        self.values = {
            name: f"%{name}.{origin.label}" if where == "start" else self.ends[origin][name]
            for name, (origin, where) in self.origins[block].items()
        }
        self.line = self.function.line if is_entry else block.statements[0].line
        for name in self.merged(block):
            self.bind(name, self.values[name])
        for statement in block.statements:
            self.line = statement.line
            self.statement(statement)
        self.ends[block] = self.values

    def emit(self, text):
        self.lines.append(f"  {text} loc({self.line % 2 + 1 if self.crowded else self.line}:5)")

    def let(self, text):
        name = f"%{next(self.numbers)}"
        self.emit(f"{name} = {text}")
        return name

    def bind(self, name, value):
        self.values[name] = value
        self.emit(f'debug_value {value}, "{name}"')

    def operand(self, expression):
        if isinstance(expression, str):
            return self.values[expression]
        if not isinstance(expression, tuple):
            return repr(expression)
        op, operands = expression[0], self.operands(expression[1:])
        if op == "get":
            memory, *indices = operands
            return self.let(f"get {memory}[{', '.join(indices)}]" if indices else f"load {memory}")
        return self.let(f"{'alloc_array f64,' if op == 'new' else op} {', '.join(operands)}")

    def operands(self, expressions):
        return [self.operand(expression) for expression in expressions]

    def edge(self, block):
        args = ", ".join(self.values[name] for name in self.merged(block))
        return f"{block.label}({args})" if args else block.label

    def statement(self, statement):
        targets, operands = statement.targets, self.operands(statement.operands)
        match statement.kind:
            case "assign":
                is_scalar = self.function.types[targets[0]] in (FLOAT, INT)
                if is_scalar and not isinstance(statement.operands[0], tuple):
                    operands = [self.let(f"copy {operands[0]}")]
                self.bind(targets[0], operands[0])
            case "declare":
                self.values[targets[0]] = self.let(f'alloc_stack f64, "{targets[0]}"')
            case "store":
                memory, (*indices, value) = self.values[targets[0]], operands
                if RANKS[self.function.types[targets[0]]]:
                    self.emit(f"set {memory}[{', '.join(indices)}], {value}")
                else:
                    self.emit(f"store {value}, {memory}")
            case "call":
                results = [f"%{next(self.numbers)}" for _ in targets]
                call = f"call @{statement.callee}({', '.join(operands)})"
                self.emit(f"{', '.join(results)} = {call}" if results else call)
                for name, result in zip(targets, results, strict=True):
                    self.bind(name, result)
            case kind:
                op = {"jump": "br", "branch": "cond_br", "return": "return"}[kind]
                self.emit(f"{op} {', '.join([*operands, *map(self.edge, statement.blocks)])}")

"""Cuts a program down while it still shows a fault."""

import ast

from support.random_python.sample import Sample


def shrink(sample, fails):
    """The smallest sample found of which `fails(sample)` holds."""
    progress = True
    while progress:
        progress, tried = False, 0
        while tried < len(texts := _smaller(sample.text)):
            try:
                candidate = Sample(texts[tried], sample.seed, sample.shape)
            except Exception:  # no longer a program that CPython can run
                candidate = None
            if candidate and fails(candidate):
                sample, progress = candidate, True
            else:
                tried += 1
    return sample


def _smaller(text):
    """Each text with one statement dropped or opened up, or one expression reduced to a part."""
    tree, texts = ast.parse(text), []
    for node in list(ast.walk(tree)):
        for field, value in ast.iter_fields(node):
            for replacement in _replacements(value):
                setattr(node, field, replacement)
                texts.append(ast.unparse(tree) + "\n")
            setattr(node, field, value)
    return [other for other in dict.fromkeys(texts) if len(other) < len(text)]


def _replacements(value):
    if isinstance(value, list):
        for place, item in enumerate(value):
            if isinstance(item, ast.stmt):
                options = [[], getattr(item, "body", []), getattr(item, "orelse", [])]
            else:
                options = [[part] for part in _replacements(item)]
            yield from ([*value[:place], *option, *value[place + 1 :]] for option in options)
    elif isinstance(value, (ast.BinOp, ast.BoolOp, ast.Call, ast.IfExp, ast.UnaryOp)):
        yield from (part for part in ast.iter_child_nodes(value) if isinstance(part, ast.expr))
        yield ast.Name("x")

"""The lines and names of the Python functions that a call compiles, for its sentinel."""

from __future__ import annotations

import linecache
import re
from collections.abc import Iterator
from types import CodeType

from adsil.backend.dwarf.sentinel import SourceFunction
from adsil.frontend.core.reads import Reads
from adsil.frontend.core.sources import is_ours

_PATH = re.compile(r"(?<![\w.])[^\W\d]\w*(?:\.\w+)*")


def compiled_functions(reads: Reads) -> Iterator[SourceFunction]:
    """Found from their code objects, since optimised IR has lost some lines and every name."""
    called = (r.value for r in reads.all.values() if r.key == "__code__" and not is_ours(r.holder))
    pending = list({id(code): code for code in called if type(code) is CodeType}.values())
    for code in pending:
        pending += [inner for inner in code.co_consts if type(inner) is CodeType]
        file, first = code.co_filename, code.co_firstlineno
        lines = {line for _, _, line in code.co_lines() if line}
        body = min(lines - {first}, default=first)
        lines.update(range(first, body))  # decorators, `def` and the parameters
        variables = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        paths = (path for n in lines for path in _PATH.findall(linecache.getline(file, n)))
        fields = {path for path in paths if path.partition(".")[0] in variables}
        yield SourceFunction(code.co_name, file, first, lines, variables | fields)

"""No module of the package imports itself, however indirectly.

Imports inside functions and under TYPE_CHECKING count, and so does a string that names a module,
since that is how one is given to `import_module`.
"""

import ast
import graphlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def modules():
    """Each module's path, by the name that it is installed under."""
    found = {}
    for folder in ("adsil", "passes", "tools"):
        for path in (ROOT / folder).rglob("*.py"):
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
            found[(name if folder == "adsil" else f"adsil.{name}").removesuffix(".__init__")] = path
    return found


def imported(text, known):
    """The known modules that a text imports or names."""
    names = set()
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            names.update(name if name in known else node.module for name in members)
        elif isinstance(node, ast.Constant) and str(node.value).startswith("adsil."):
            name = node.value.partition(":")[0]
            # A public name in a message, or a prefix to test for, imports nothing.
            if name in known or (name.count(".") > 1 and name[-1] != "."):
                names.add(name if name in known else name.rpartition(".")[0])
    return names & known.keys()


def test_no_cycle():
    known = modules()
    graph = {name: imported(path.read_text(), known) - {name} for name, path in known.items()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


@pytest.mark.parametrize(
    "text",
    [
        "from adsil.ir import ops",
        "def f():\n    import adsil.ir.ops",
        "if TYPE_CHECKING:\n    from adsil.ir.ops import Op",
        "import_module('adsil.ir.ops')",
        "Lazy('adsil.ir.ops.add')",
    ],
)
def test_each_kind_of_import_is_seen(text):
    assert imported(text, modules()) == {"adsil.ir.ops"}

"""A system whose layouts the compiled code does not know gets a message, and no crash."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "branch.sil"
OTHER_SYSTEMS = {
    "sys.platform = 'darwin'": "64-bit, little-endian Linux",
    "cpython.Object.BYTES = 32": "not a free-threaded one",
    "cpython.NUMPY_ABI += 1": "the C interface of NumPy 2",
}


@pytest.mark.parametrize(("pretence", "message"), OTHER_SYSTEMS.items())
def test_an_unsupported_system_is_named(pretence, message):
    code = f"""if True:
        import sys, llvmlite.binding, numpy
        from adsil.backend.support import cpython
        from adsil.tools.main import main
        {pretence}
        sys.exit(main(["run", sys.argv[1], "2.0", "3"]))
    """
    done = subprocess.run([sys.executable, "-c", code, EXAMPLE], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("adsil: error: adsil needs")
    assert message in done.stderr

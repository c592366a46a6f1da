"""A system whose layouts the compiled code does not know gets a message, and no crash."""

import io
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import pytest
from elftools.elf.descriptions import describe_reloc_type
from elftools.elf.elffile import ELFFile

from adsil.backend.support import build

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


def test_on_arm_no_address_must_be_near_the_code():
    """The linker may put sections more than the 4 GB apart that a page's address can reach."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    arm = llvm.Target.from_triple("aarch64-linux-gnu")
    target = arm.create_target_machine(opt=1, reloc="static", codemodel="large")
    elf = ELFFile(io.BytesIO(target.emit_object(build.optimised("bridge", target))))
    tables = elf.iter_sections("SHT_RELA")
    numbers = {entry["r_info_type"] for table in tables for entry in table.iter_relocations()}
    kinds = {describe_reloc_type(number, elf) for number in numbers}
    assert "R_AARCH64_CALL26" in kinds or "R_AARCH64_MOVW_UABS_G3" in kinds
    assert not [kind for kind in kinds if "GOT" in kind or "PG_HI21" in kind]

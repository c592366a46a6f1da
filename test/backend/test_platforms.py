"""A system whose layouts the compiled code does not know gets a message, and no crash."""

import io
import platform
import re
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import pytest
from elftools.elf.descriptions import describe_reloc_type
from elftools.elf.elffile import ELFFile

from adsil.backend import machine
from adsil.backend.compiler import Entry, Options, compile_module
from adsil.backend.support import build
from adsil.ir.parser import parse_module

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


CALLS = """
func @f(%x: f64, %n: i64) -> f64 {
entry:
  %a = alloc_array f64, %n
  %y = tanh %x
  %z = mul %y, 0.1234
  set %a[0], %z
  %r = get %a[1]
  return %r
}
"""


def relocations(code):
    elf = ELFFile(io.BytesIO(code))
    for table in elf.iter_sections("SHT_RELA"):
        for entry in table.iter_relocations():
            yield describe_reloc_type(entry["r_info_type"], elf)


def test_on_arm_no_address_must_be_near_the_code(monkeypatch):
    """The linker may put sections more than the 4 GB apart that a page's address can reach."""
    machine.host_key()  # sets LLVM up
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = machine.target.__wrapped__

    def parse(text, *rest, parse=machine.parse):  # llvmlite has only this machine's assembler
        return parse(re.sub(r'asm sideeffect "[^"]*"', 'asm sideeffect ""', text), *rest)

    monkeypatch.setattr(machine, "parse", parse)
    monkeypatch.setattr(machine, "target", target)
    monkeypatch.setattr(machine, "_processor", lambda: ("generic", ""))
    monkeypatch.setattr(llvm, "get_process_triple", lambda: "aarch64-linux-gnu")
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    bridge = target(True, True).emit_object(build.optimised("bridge", target(True, True)))
    kinds = set(relocations(bridge))
    for level in "0g2":
        module = parse_module(CALLS, "calls.sil")
        options = Options(level, debug=level == "g")
        for code in compile_module(module, [Entry("f")], options).objects:
            kinds.update(relocations(code))
    assert "R_AARCH64_CALL26" in kinds
    assert not [kind for kind in kinds if "GOT" in kind or "PG_HI21" in kind]

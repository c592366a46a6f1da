"""What debug information does to an object: nothing to its code at -O2, and it is valid DWARF."""

import io
import subprocess

import pytest
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from support.programs import require_program
from support.truth import sil_case

from adsil.backend.compiler import Entry, Options, compile_module, emit


def code_of(artifact):
    return [
        section.data()
        for content in artifact.objects
        for section in ELFFile(io.BytesIO(content)).iter_sections()
        if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR
    ]


@pytest.mark.parametrize("seed", range(4))
def test_debug_information_costs_no_instruction_at_o2(seed):
    call, gradient = sil_case(seed).gradient("2")
    plain, described = (
        compile_module(call.module, [Entry(gradient.name)], Options("2", debug=debug))
        for debug in (False, True)
    )
    assert b"derivative of '" in b"".join(described.objects)
    assert any(code_of(plain))
    assert code_of(plain) == code_of(described)


@pytest.mark.parametrize("level", "0g2")
def test_llvm_accepts_the_dwarf(level, tmp_path):
    call, _ = sil_case(3).gradient(level)
    (tmp_path / "f.o").write_bytes(emit(call.module, "obj", Options(level, debug=True)))
    command = [require_program("llvm-dwarfdump"), "--verify", tmp_path / "f.o"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:]

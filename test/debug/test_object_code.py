"""What debug information does to an object: nothing to its code at -O2, and it is valid DWARF."""

import io
import re
import subprocess

import pytest
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from support.programs import require_program
from support.random_sil import generate
from support.truth import python_case

from adsil.backend.compiler import Entry, Options, compile_module, emit
from adsil.ir.parser import parse_module
from adsil.passes.autodiff.transforms import add_gradient
from adsil.passes.base import Level
from adsil.passes.pipelines import optimise


def code_of(text, wrt, debug):
    module = parse_module(text)
    gradient = add_gradient(module, module.functions["f"], Level.O2, wrt)
    optimise(module, [gradient], Level.O2)
    objects = compile_module(module, [Entry(gradient.name)], Options("2", debug=debug)).objects
    assert (b"derivative of '" in b"".join(objects)) == debug
    return [
        section.data()
        for content in objects
        for section in ELFFile(io.BytesIO(content)).iter_sections()
        if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR
    ]


@pytest.mark.parametrize("seed", [3, 5, 9, 11, 16])
def test_neither_dwarf_nor_variables_cost_an_instruction_at_o2(seed):
    sample = generate(seed, size=4)
    bare = re.sub(r'(?m)^ *debug_value.*\n|(?<=alloc_stack f64), "[^"]*"', "", sample.text)
    described = code_of(sample.text, sample.wrt, debug=True)
    assert any(described)
    assert described == code_of(sample.text, sample.wrt, debug=False)
    assert described == code_of(bare, sample.wrt, debug=False)


@pytest.mark.parametrize("level", "0g2")
def test_llvm_accepts_the_dwarf(level, tmp_path):
    call, _ = python_case(2, tmp_path).gradient(level)
    (tmp_path / "f.o").write_bytes(emit(call.module, "obj", Options(level, debug=True)))
    command = [require_program("llvm-dwarfdump"), "--verify", tmp_path / "f.o"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:]

"""Read IR or a Python function, run passes on it, and print the result."""

from __future__ import annotations

import argparse
import gc
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from adsil.ir import gc_pause, ops
from adsil.ir.errors import CompileError, Diagnostic, nearest
from adsil.ir.module import Module
from adsil.ir.parser import parse_module
from adsil.ir.printer import print_module
from adsil.ir.verifier import InvalidIRError
from adsil.passes.autodiff.slopes.subject import keep_to_path
from adsil.passes.base import Level, Pass, PipelineError
from adsil.passes.debuginfo.check import CheckDebugInfo
from adsil.passes.debuginfo.strip import StripDebugInfo
from adsil.passes.manager import Observer, VerifyEach, run_passes
from adsil.passes.pipelines import check_order, needs_variables, standard_pipeline
from adsil.passes.registry import describe_passes, find_pass, parse_pipeline
from adsil.tools.console import add_level, exit_status, new_parser, report, write_output
from adsil.tools.dot import control_flow_graph
from adsil.tools.expectations import surprises
from adsil.tools.observers import PrintIR, PrintRemarks, TimePasses
from adsil.tools.program import choose_function, is_python, split_target
from adsil.tools.sil_program import parse_beside, read_sil

EXAMPLES = """\
  adsil-opt branch.sil --differentiate
  adsil-opt model.py:f --differentiate -O2 -g0 --print-after=fuse
  adsil-opt branch.sil -p 'inline,differentiate{func=f wrt=0},dce' --print-after-all
  adsil-opt model.py:f --differentiate -O2 --emit obj -o model.o
  adsil-opt model.py:f --differentiate --emit header -o model.h
  adsil-opt branch.sil --differentiate --dump-variables"""

SEPARATOR = "// -----"

_SWITCHES = {
    "--dump-variables": "list each function's scopes and variables, read from the object's DWARF",
    "--check-debug-info": "report the locations and variables that a pass lost or duplicated",
    "--list-passes": "list the passes and their options",
    "--only": "run only the passes named, without the level's standard pipeline",
    "--print-changed": "print the IR to standard error after each pass that changes it",
    "--print-after-all": "print the IR to standard error after each pass",
    "--time-passes": "print each pass's processor time to standard error",
    "--split-input-file": f"treat each part between '{SEPARATOR}' lines as a file of its own",
    "--verify-diagnostics": "check errors against '// expected-error {{text}}' comments",
}
_Names = Mapping[str, Sequence[str]]  # for some functions, what users call their parameters
_FOR_C = ("obj", "header")
_OTHER_FLAGS = ("--emit", "--help", "--version", "--print-before", "--print-after", "--remarks")


def main(argv: Sequence[str] | None = None) -> int:
    with gc_pause.paused():
        status = exit_status("adsil-opt", _run, argv)
        if argv is None:  # the process ends here, and a last search would take a sixth of its time
            gc.freeze()
    return status


def _command_line() -> argparse.ArgumentParser:
    parser = new_parser("adsil-opt", __doc__, EXAMPLES)
    parser.usage = "adsil-opt [FILE] [--PASS...] [OPTION...]"
    help = "a .sil file (default: standard input), or model.py:f"
    parser.add_argument("target", metavar="FILE", nargs="?", default="-", help=help)
    help = "run passes in this order: 'a,b{k=v}'; --PASS runs one, such as --differentiate"
    parser.add_argument("-p", dest="passes", action="append", default=[], help=help)
    add_level(parser, "0")
    help = "no debug instructions or debug information"
    parser.add_argument("-g0", dest="debug", action="store_false", help=help)
    kinds = ("sil", "dot", "llvm", "asm", "obj", "header")
    parser.add_argument("--emit", choices=kinds, help="what to write (default: sil)")
    help = "where to write it (default: standard output)"
    parser.add_argument("-o", dest="output", metavar="FILE", default="-", help=help)
    for when in ("before", "after"):
        help = f"print the IR to standard error {when} these passes"
        parser.add_argument(
            f"--print-{when}",
            metavar="PASS,...",
            action="extend",
            type=_pass_names,
            default=[],
            help=help,
        )
    help = "say on standard error why each loop was or was not fused or vectorised"
    parser.add_argument("--remarks", metavar="=PASS,...", nargs="?", type=_pass_names, help=help)
    for switch, help in _SWITCHES.items():
        parser.add_argument(switch, action="store_true", help=help)
    return parser


def _pass_names(text: str) -> list[str]:
    try:
        return [find_pass(name).name for name in text.split(",") if name]
    except PipelineError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _with_passes_spelled_out(words: Sequence[str]) -> Iterator[str]:
    """`--NAME` or `--NAME=OPTIONS`, where that is no option of ours, is `-p NAME{OPTIONS}`."""
    for word in words:
        flag, _, settings = word.partition("=")
        if re.fullmatch(r"--\w.*", flag) and flag not in (*_SWITCHES, *_OTHER_FLAGS):
            yield from ("-p", f"{flag[2:]}{{{settings}}}" if settings else flag[2:])
        else:
            yield "--remarks=" if word == "--remarks" else word  # lest it take the file's name


def _run(words: Sequence[str]) -> int:
    parser = _command_line()
    options = parser.parse_args(list(_with_passes_spelled_out(words)))
    try:
        if options.list_passes:
            print(describe_passes())
            return 0
        passes = [found for text in options.passes for found in parse_pipeline(text)]
        pipeline = _pipeline(passes, options, options.level)
        check_order(pipeline)
    except PipelineError as error:
        known = [*_SWITCHES, *_OTHER_FLAGS]
        flags = [word.partition("=")[0] for word in words if word.startswith("--")]
        hints = [h for f in flags if f not in known and (h := nearest(f, known, cutoff=0.85))]
        parser.error("; ".join([str(error), *hints[:1]]))
    if options.dump_variables and options.emit:
        parser.error("--dump-variables is what is written, so it does not go with --emit")
    if options.emit == "obj" and options.split_input_file:
        parser.error("one object cannot hold the parts of --split-input-file")
    if options.emit == "obj" and options.output == "-" and sys.stdout.isatty():
        parser.error("an object is not text: name a file with -o")
    if is_python(split_target(options.target)[0]) and (
        options.split_input_file or options.verify_diagnostics
    ):
        parser.error("--split-input-file and --verify-diagnostics are for .sil files")
    return _Job(options, pipeline, _pipeline(passes, options, Level.Og)).run()


def _pipeline(passes: list[Pass], options: argparse.Namespace, level: Level) -> list[Pass]:
    strip = [] if options.debug else [StripDebugInfo()]
    first = [] if needs_variables(passes) else strip
    passes = [*passes, *strip] if passes else []  # differentiation adds stops
    return [*first, *(passes if options.only else standard_pipeline(passes, level))]


def _parts(text: str) -> Iterator[str]:
    """The text between separators, each after enough blank lines to keep its line numbers."""
    lines = 0
    for part in re.split(rf"(?m)^[ \t]*{SEPARATOR}[ \t]*$", text):
        yield "\n" * lines + part
        lines += part.count("\n")


def _warn_of_path(module: Module) -> None:
    code = (i for function in module.functions.values() for i in function.instructions())
    if alarm := next((instruction for instruction in code if instruction.op is ops.alarm), None):
        place = f"{alarm.loc.file}:{alarm.loc.line}:{alarm.loc.column}"
        message = "in this output, a derivative of this function is that of the path taken"
        print(f"{place}: warning: {message}", file=sys.stderr)


class _Job:
    def __init__(
        self, options: argparse.Namespace, passes: list[Pass], twin_passes: list[Pass]
    ) -> None:
        self.options, self.passes, self.twin_passes = options, passes, twin_passes
        self.makes_code = options.dump_variables or options.emit not in (None, "sil", "dot")
        self.timer = TimePasses()

    def run(self) -> int:
        options = self.options
        file, name = split_target(options.target)
        errors: list[Diagnostic] = []
        if is_python(file):
            from adsil.tools.python_program import PythonProgram

            program = PythonProgram(file, name, ())

            def extract(level: Level) -> tuple[Module, _Names]:
                level = Level.Og if needs_variables(self.passes) else level
                call = program.extract(level, guarded=options.emit in _FOR_C)
                if options.emit not in _FOR_C:
                    _warn_of_path(call.module)
                    keep_to_path(call.module)
                return call.module, {call.function.name: call.names}

            outputs = [self.compile(extract)]
        else:
            outputs, errors = self.compile_sil("<stdin>" if file == "-" else file, name)
        if options.time_passes:
            print(self.timer.report(), file=sys.stderr)
        if not errors or options.output == "-":
            write_output(options.output, f"{SEPARATOR}\n".encode().join(outputs))
        report(errors)
        return int(bool(errors))

    def compile_sil(self, file: str, name: str | None) -> tuple[list[bytes], list[Diagnostic]]:
        whole = read_sil(file)
        outputs, errors = [], []
        for text in _parts(whole) if self.options.split_input_file else [whole]:
            found: list[Diagnostic] = []
            try:
                outputs.append(self.compile(partial(self.parse, text, file, name)))
            except InvalidIRError:
                raise
            except CompileError as error:
                found = error.diagnostics
            errors += surprises(text, file, found) if self.options.verify_diagnostics else found
        return outputs, errors

    def parse(self, text: str, file: str, name: str | None, _: Level) -> tuple[Module, _Names]:
        module = (parse_beside if self.makes_code else parse_module)(text, file)
        if name is not None:
            kept = module.reachable([choose_function(file, name, module.functions)])
            module.functions = {function.name: function for function in kept}
        return module, {}

    def compile(self, read: Callable[[Level], tuple[Module, _Names]]) -> bytes:
        options = self.options
        module, names = read(options.level)
        if not self.makes_code:
            self.transform(module, self.passes)
            return (control_flow_graph if options.emit == "dot" else print_module)(module).encode()
        from adsil.backend.c_interface import header
        from adsil.backend.compiler import Options, Twin, emit
        from adsil.tools.c_exports import Exporter

        kind, exporter = options.emit or "obj", Exporter(module, names)
        self.transform(module, exporter.watching(self.passes, options.emit in _FOR_C))
        obstacle = exporter.obstacle()
        exports = exporter.exports(options.level) if options.emit in _FOR_C and not obstacle else []
        if kind == "header":
            if obstacle:
                raise obstacle
            return header(exports).encode()
        twin = None
        if kind == "obj" and options.debug and options.level is Level.O2:
            second, _ = read(Level.Og)
            exporter = Exporter(second, names)
            run_passes(second, exporter.watching(self.twin_passes), Level.Og, [VerifyEach()])
            twin = Twin(second, exporter.exports(Level.Og) if exports else [])
        code = emit(module, kind, Options(options.level.value, debug=options.debug), exports, twin)
        if not options.dump_variables:
            return code
        from adsil.debug.dump import dump_variables

        return dump_variables(code).encode()

    def transform(self, module: Module, passes: Sequence[Pass]) -> None:
        options = self.options
        checker = CheckDebugInfo(options.level)
        printer = PrintIR(
            sys.stderr,
            options.level,
            options.print_before,
            options.print_after,
            options.print_after_all,
            options.print_changed,
        )
        observers: list[Observer] = [checker] if options.check_debug_info else []
        observers += [VerifyEach(), printer]  # so it prints before the verifier can object
        if options.remarks is not None:
            observers.append(PrintRemarks(sys.stderr, options.remarks))
        run_passes(module, passes, options.level, [*observers, self.timer])
        if checker.findings:
            raise CompileError(checker.findings)

"""From a call of a transform to machine code, and the plan that recognises and makes such calls."""

from __future__ import annotations

import gc
from collections.abc import Mapping, MappingView, Sequence
from contextlib import suppress
from dataclasses import field
from functools import partial
from textwrap import indent
from types import MappingProxyType
from typing import Any

from adsil import overloads
from adsil.api.boundary.call import StagedCall
from adsil.api.boundary.changes import is_table, path_of_table
from adsil.api.boundary.inputs import Input
from adsil.api.boundary.outputs import Hosts, Outputs, native_call
from adsil.api.boundary.script import listed
from adsil.api.boundary.source_lines import compiled_functions
from adsil.api.boundary.surroundings import guard_reads, watch_reads
from adsil.api.driver.codegen import can_run_twice, specialise
from adsil.api.driver.dispatch import Specialisation
from adsil.api.driver.settings import Settings
from adsil.api.slopes.host import remedies
from adsil.api.stagers import Transformed
from adsil.api.staging import effects, identities
from adsil.api.staging.kept_copies import refuse_stale_copies
from adsil.api.staging.packing import Packed
from adsil.api.staging.regions import name_of
from adsil.api.staging.transforms import Job, NeedsNames
from adsil.api.staging.traps import checked
from adsil.backend.compiler import Entry
from adsil.frontend.core import traps
from adsil.frontend.core.context import Context
from adsil.frontend.core.values import PathEnded
from adsil.frontend.python.objects import construction
from adsil.frontend.staging import Ended, Program, compiler_limits, stage
from adsil.ir.analysis.memory import written_parameters
from adsil.ir.module import Value
from adsil.passes.base import Level
from adsil.passes.loops.utils.example import set_example
from adsil.passes.pipelines import optimise
from adsil.passes.scalar.forks import resolve_forks
from adsil.runtime import treedefs, trees
from adsil.runtime.plan import Plan
from adsil.runtime.treedefs import tuple_of
from adsil.runtime.variants import ANY_ROWS, LARGE_INTS
from adsil.structs import dataclass

MAX_UNROLLED = 2000  # the items of a list that are worth trying as structure, where data failed
MAX_OFF_HEAP = 500  # iterations of a long run that are unrolled, as the heap is far slower

_NOTHING = tuple_of([treedefs.Constant(None), tuple_of([])])


@dataclass
class _Assumptions:
    """What staging hopes of a call. Where that proves false, it starts again."""

    distinct: bool = True
    named: bool = False  # a transform needs the variables
    unrolled: set[str] = field(default_factory=set)  # paths of long lists that cannot be data
    outer: set[int] = field(default_factory=set)  # ids of arguments that must be one with a global
    tables: dict[int, list[Any]] = field(default_factory=dict)  # global lists passed as data, by id

    def unrolls(self, path: str, length: int) -> bool:
        return path in self.unrolled


class _Disproved(Exception):
    pass


def compile_call(
    root: Transformed, args: Sequence[Any], kwargs: Mapping[str, Any], settings: Settings
) -> Specialisation:
    assumptions = _Assumptions()
    while True:
        with suppress(_Disproved), compiler_limits():
            return _Attempt(root, settings, assumptions).run(args, kwargs)


class _Attempt:
    call: StagedCall
    outputs: Outputs

    def __init__(self, root: Transformed, settings: Settings, assumptions: _Assumptions) -> None:
        self.root, self.settings, self.assumptions = root, settings, assumptions
        self.level = Level(settings.level)

    def run(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Specialisation:
        program, level = self._stage(args, kwargs), self.level
        module, function, call = program.module, program.function, self.call
        passed = [call.inputs.of[parameter] for parameter in function.params]
        if self.assumptions.distinct and call.inputs.overlap():
            self.assumptions.distinct = False
            raise _Disproved
        later = [module.functions[name] for name in self.outputs.entries]
        resolve_forks(module, function)
        if call.job.calls_python:
            refuse_stale_copies(module, function)
        example = {p: call.inputs.of[p].value for p in function.params}
        if level is Level.O2 and not (self.settings.debug or self.settings.interpret):
            set_example(module, function, example)
        optimise(module, [function, *later], level)
        written = [n for n in written_parameters(module, function) if passed[n].writable]
        self._require_data([passed[n] for n in written])
        dense = [n for n, item in enumerate(passed) if item.is_dense]
        entries = [Entry(function.name, dense, written), *(Entry(f.name) for f in later)]
        plan = self._plan(program, passed, [passed[n] for n in written])
        return specialise(
            plan,
            module,
            entries,
            self.settings,
            can_be_fast=not (later or call.job.exact),
            has_gradient=call.job.has_gradient,
            sources=compiled_functions(call.ctx.reads),
            constants=call.script.constants,
            example=example,
        )

    def _stage(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Program[None]:
        root, level, assumptions = self.root, self.level, self.assumptions

        def body(ctx: Context) -> tuple[list[Value], None]:
            checkpoint = self.settings.checkpoints
            job = Job(level, checkpoint, distinct=assumptions.distinct, named=named, is_whole=True)
            ctx.loops.rather_than_heap = MAX_OFF_HEAP if checkpoint else 0
            job.debug = self.settings.debug
            ctx.options.free_variables = job.is_shown
            job.fixes_rows = level is Level.O2 and ANY_ROWS not in self.settings.variants
            ctx.options.large_ints = LARGE_INTS in self.settings.variants
            tables = [t for t in assumptions.tables.values() if not self._is_structure(t)]
            call = self.call = StagedCall(
                ctx, job, root, args, kwargs, assumptions.unrolls, assumptions.outer, tables
            )
            traps.checker.set(ctx, checked)
            ctx.reads.offer = self._offered
            as_data = {c.path for c in call.arguments.long_lists}  # not if an argument shares items
            self._unroll([path for path in map(path_of_table, tables) if path not in as_data])
            containers = call.arguments.containers
            try:
                result = ctx.call(root, call.args, call.kwargs)
                identities.require_unchanged(ctx)
                copies, originals = [c.staged for c in containers], [c.original for c in containers]
                packed = effects.pack(
                    ctx, result, "the result", copies, originals, may_repeat=is_plain
                )
            except PathEnded:
                self._guard(Packed(ctx.function, _NOTHING))
                raise Ended(None) from None
            self._guard(packed)
            return self.outputs.results, None

        is_plain = all(layer.is_jit for layer in root.layers())
        named = level is not Level.O2 or assumptions.named
        try:
            return stage(
                body,
                root.innermost,
                name=None if is_plain else f"{name_of(root)}_entry",
                variables=named or self.settings.debug,
                keep_named=named,
                on_refusal=self._unroll_long_lists,
            )
        except NeedsNames:
            assumptions.named = True
            raise _Disproved from None

    def _offered(self, items: list[Any]) -> None:
        if id(items) not in self.assumptions.tables and is_table(items):
            self.assumptions.tables[id(items)] = items
            raise _Disproved

    def _is_structure(self, table: list[Any]) -> bool:
        return path_of_table(table) in self.assumptions.unrolled

    def _unroll_long_lists(self) -> None:
        lists = self.call.arguments.long_lists if hasattr(self, "call") else []
        self._unroll([c.path for c in lists if len(c.original) <= MAX_UNROLLED])

    def _unroll(self, paths: list[str]) -> None:
        if paths:
            self.assumptions.unrolled.update(paths)
            raise _Disproved

    def _require_data(self, written: list[Input]) -> None:
        """A long list is passed as a copy, which will not do if its items are changed or shared."""
        call, changed = self.call, self.outputs.changes
        shared = call.arguments.share_with_long_lists()
        unfit = [
            container.path
            for position, container in enumerate(call.arguments.containers)
            if container.columns and container.columns.has_objects
            if shared
            or position in changed
            or any(map(partial(construction.changed, call.ctx), container.items))
            or any(call.inputs.of[p] in written for p in container.parameters)
            or container.columns.shares_memory([item.value for item in written])
        ]
        self._unroll(unfit)
        if written:
            call.arguments.guard_columns_apart([item.name for item in written])

    def _guard(self, packed: Packed) -> None:
        """Complete the guards, and write the source of the result."""
        call, root, script = self.call, self.root, self.call.script
        layers = {id(layer) for layer in root.layers()}
        reads = [read for read in call.ctx.reads.all.values() if id(read.holder) not in layers]
        script.compiled = {id(read.holder) for read in reads if read.key == "__code__"}
        script.varying = {id(r.holder) for r in reads if r.how == "item" and r.parameter}
        for name, constant in [
            (script.let("root.innermost"), root.innermost),
            *call.inputs.constants,
        ]:
            script.expect(name, constant)
        script.miss_if(f"overloads.summary != {overloads.summary!r}")
        guard_reads(script, call.inputs, call.changes, reads)
        call.known.guard(script, call.inputs)
        containers = call.arguments.containers
        holders = {id(r.holder): r.holder for r in reads if trees.is_node(type(r.holder))}
        views = (r.value for r in reads if isinstance(r.value, MappingProxyType | MappingView))
        holders |= {id(d): d for view in views for d in gc.get_referents(view) if type(d) is dict}
        changed = {id(c.original) for c in containers if construction.changed(call.ctx, c.staged)}
        found = {*call.ctx.reads.compared, *call.changes.holders, *(changed & holders.keys())}
        found &= {id(c.original) for c in containers if not c.is_outer}
        if found - self.assumptions.outer:
            self.assumptions.outer |= found
            raise _Disproved
        call.arguments.guard_not(call.ctx.reads.compared.values())
        for thing in call.ctx.reads.compared.values() if call.arguments.long_lists else ():
            call.arguments.keep_from_long_lists(thing, script.name_of(thing))
        given = {id(container.original) for container in containers}
        outer = [holder for key, holder in holders.items() if changed and key not in given]
        call.arguments.guard_apart({script.name_of(holder): holder for holder in outer})
        if not self.assumptions.distinct:
            call.inputs.guard_overlap()
        for container in containers:
            script.rename(container.original, container.name)
        for parameter, passed in call.inputs.of.items():
            script.rename(parameter, passed.name)
        copies = (p for p in call.inputs.arrays if p.original)
        triples = (f"({p.name}, {p.original}, {p.whole or p.original})" for p in copies)
        groups = call.arguments.numbered, call.arguments.all_splits, triples
        self.outputs = Outputs(script, call.inputs, packed, f"Given{listed(map(listed, groups))}")

    def _name_of(self, original: Any) -> str:
        if type(original) is not Value:
            return self.call.script.name_of(original)
        passed = self.call.inputs.of[original]
        return passed.original or passed.name

    def _plan(self, program: Program[None], passed: list[Input], written: list[Input]) -> Plan:
        call, outputs = self.call, self.outputs
        script, is_final = call.script, call.job.is_final
        hosts = Hosts(script, remedies(program.module, program.hosts))
        script.guard_relations()
        types = listed(
            "None" if item.is_array else script.name_of(type(item.value)) for item in passed
        )
        connections = [
            f"connect({program.function.name!r}, hosts, {types}, {outputs.numpy_results})"
        ]
        connections += [f"connect({name!r}, hosts, (), ())" for name in outputs.entries]
        before, after = call.inputs.around_writes(written)
        if call.job.originals:
            before.append(f"state().originals = {listed(map(self._name_of, call.job.originals))}")
        watch, compare = watch_reads(
            script, call.ctx.reads, call.arguments.containers, call.job.acts_since
        )
        callee, is_sure = "native", is_final and not call.job.calls_python
        if hosts.objects or outputs.entries:
            before.append(f"entries = link{listed(hosts.objects)}")
            callee = "entries[0]"
        containers = call.arguments.containers
        changes = call.job.changes_copies or any(
            construction.changed(call.ctx, c.staged) for c in containers
        )
        links = call.ctx.output.errors_have_links
        recover = "published('adsil.api.failures', 'recover')"
        recover += f"(error, root, args, kwargs, {changes}, {links})"
        if call.job.has_failed:
            recover = "True"  # which undoes the writes, for one more run
        elif not (changes or links or (call.ctx.output.errors_have_fields and not written)):
            recover = ""
        may_widen = can_run_twice(program.module) and not (written or call.ctx.options.large_ints)
        run = native_call(callee, passed, written, is_sure, recover, may_widen, after)
        body = [*before, *watch, *run, *compare, *outputs.lines]
        targets, result = [containers[n] for n in outputs.changes], outputs.result
        merges = map(call.changes.write_back, targets, outputs.changes.values())
        body += [f"require_merged{listed(merges)}"] * bool(targets)
        body.append(f"return {result}")
        shared = [name for c in targets if (name := call.changes.overwritten(c.original, c.name))]
        reruns = bool(shared)
        shared += [] if is_sure else [item.name for item in written]  # which a retry sets back
        if shared:
            script.lines.insert(0, "stamp = claims.stamp")
            body = [
                f"own = get_ident(), {'None' if is_sure else 'state()'}, {reruns}",
                f"shared = {listed(shared)}",
                "try:",
                "    if claims.claim(own, shared) and stamp is not claims.stamp:",
                "        return call(root, args, kwargs)",
                *(f"    {line}" for line in body),
                "finally: claims.release(own, shared)",
            ]
        source = _SOURCE.format(
            objects=listed(f"o{n}" for n in range(len(hosts.objects))),
            preamble="\n".join(script.preamble),
            hosts=hosts.source,
            connections=listed(connections),
            guards=indent("\n".join(script.lines), " " * 8),
            body=indent("\n".join(body), " " * 4),
        )
        return Plan(source, script.final_fingerprints(), is_final, not is_sure)


_SOURCE = """\
{preamble}

@remembering
def link{objects}:
    hosts = {hosts}
    return {connections}

def call(root, args, kwargs):
    try:
{guards}
    except Exception:
        return MISS
{body}
"""

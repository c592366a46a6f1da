#!/usr/bin/env python3
"""Hold adsil against independent answers on as many random programs as you like.

A .sil program is compared with dual numbers, and a Python one with CPython and finite differences:
value, exception, effects on the arguments and derivative. Its seed chooses its size and its mode.
A special one has arguments of every dtype and layout, at zeros, ties and aliases.
Nests are Python loops over rows, which the loop passes are made to take as long.
Damaged .sil text must be refused with a message, or compile.

    scripts/fuzz.py --sil 15000 --python 5000 --special 10000 --text 10000
    scripts/fuzz.py --python 1 --first 4711 --shrink
"""

import argparse
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from multiprocessing.connection import wait
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test"))
os.environ["OPENBLAS_NUM_THREADS"] = "1"

from support import agreement, mutations, random_nests, random_python, random_sil, special_points

from adsil.ir.errors import CompileError
from adsil.ir.verifier import InvalidIRError
from adsil.passes.base import Level

CPU_SECONDS, WALL_SECONDS = 60, 600  # past either, a program has hung
PROGRAMS_A_PROCESS = 500
SIZES = (1, 2, 2, 3, 3, 4, 7)  # their count has no factor in common with that of the modes
MODES = {
    "sil": [*agreement.MODES, "names"],
    "python": agreement.MODES,
    "special": special_points.MODES,
    "nests": [Level.O2],
    "text": list(Level),
}
FAULTS = ("WRONG", "REFUSED", "TRACEBACK", "CRASH", "HANG")


def make(kind, seed):
    if kind == "text":
        return mutations.mutated_text(seed)
    if kind == "nests":
        return seed
    if kind == "special":
        return special_points.generate(seed, 1 + seed % 3)
    return (random_sil if kind == "sil" else random_python).generate(seed, SIZES[seed % len(SIZES)])


def judge(kind, program, mode):
    """A verdict, and for a fault its evidence."""
    try:
        if kind == "text":
            return agreement.check_text(program, mode), ""
        if kind == "special":
            special_points.check(program, mode)
        elif kind == "nests":
            random_nests.check(program)
        elif mode == "names":
            agreement.check_names(program)
        else:
            (agreement.check_sil if kind == "sil" else agreement.check_python)(program, mode)
    except Exception as error:
        if isinstance(error, CompileError) and not isinstance(error, InvalidIRError):
            # A special one strays from the subset on purpose, and others have aliased arguments.
            if kind == "special" or "did not change it" in str(error):
                return f"refused: {str(error).partition('error: ')[2].splitlines()[0][:60]}", ""
            return "REFUSED", str(error)
        place = Path(traceback.extract_tb(error.__traceback__)[-1].filename)
        if isinstance(error, AssertionError) and {"support", "testing"} & set(place.parts):
            return "WRONG", " ".join(str(error).split())
        return "TRACEBACK", f"{type(error).__name__} in {place.name}\n{traceback.format_exc(-4)}"
    return "agreed", ""


def shrunk(sample, mode, verdict, evidence):
    def gist(text):
        return text.partition("\n")[0].rpartition("error: ")[2]

    def same(other):
        found, why = judge("python", other, mode)
        return found == verdict and (verdict == "WRONG" or gist(why) == gist(evidence))

    sample = random_python.shrink(sample, same)
    return f"{sample.text}\n{judge('python', sample, mode)[1]}"


def work(jobs, pipe, shrink):
    for kind, seed, mode in jobs:
        if not multiprocessing.parent_process().is_alive():
            return
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        signal.alarm(WALL_SECONDS)
        program = make(kind, seed)
        verdict, evidence = judge(kind, program, mode)
        if evidence and shrink and kind == "python":
            signal.setitimer(signal.ITIMER_PROF, 0)
            evidence = shrunk(program, mode, verdict, evidence)
        pipe.send((verdict, evidence))


def verdicts(jobs, options):
    """Each job with its verdict and evidence. A job that ends its process gets one too."""
    step = min(PROGRAMS_A_PROCESS, -(-len(jobs) // options.jobs))
    count = -(-len(jobs) // step)
    waiting, running = [jobs[k::count] for k in range(count)], {}
    while waiting or running:
        while waiting and len(running) < options.jobs:
            share, (ours, theirs) = waiting.pop(0), multiprocessing.Pipe(duplex=False)
            process = multiprocessing.get_context("fork").Process(
                target=work, args=(share, theirs, options.shrink), daemon=True
            )
            process.start()
            theirs.close()
            running[ours] = process, share
        for pipe in wait(list(running)):
            process, share = running[pipe]
            try:
                result = pipe.recv()
            except EOFError:
                del running[pipe]
                process.join()
                if not share:
                    continue
                hung = -process.exitcode in (signal.SIGPROF, signal.SIGALRM)
                result = "HANG" if hung else "CRASH", f"exit status {process.exitcode}"
                waiting += [share[1:]] if share[1:] else []
            yield share.pop(0), *result


def name_of(mode):
    return f"O{mode.value}" if isinstance(mode, Level) else str(mode)


def plan(options):
    for kind, modes in MODES.items():
        modes = [mode for mode in modes if options.mode in name_of(mode)]
        for seed in range(options.first, options.first + getattr(options, kind) * bool(modes)):
            for mode in modes if options.every_mode else [modes[seed % len(modes)]]:
                yield kind, seed, mode


def keep(folder, kind, seed, mode, evidence):
    program = make(kind, seed)
    if kind == "nests":
        program = random_nests.generate(seed)[0]
    elif kind != "text":
        program = program.crowded_text() if mode == "names" else program.text
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{kind}-{seed}-{name_of(mode)}.{'sil' if kind in ('sil', 'text') else 'py'}"
    path.write_text(program, "utf-8")
    path.with_suffix(".txt").write_text(evidence, "utf-8", "backslashreplace")
    return path


def main():
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    for kind in MODES:
        parser.add_argument(f"--{kind}", type=int, default=0, metavar="COUNT")
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--mode", default="", help="only modes whose names contain this")
    parser.add_argument("--every-mode", action="store_true", help="not one mode a program")
    parser.add_argument("--shrink", action="store_true", help="cut down failing Python programs")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes")
    parser.add_argument("--finds", type=Path, default=Path("build/fuzz"), metavar="FOLDER")
    options = parser.parse_args()
    jobs = list(plan(options))
    if not jobs:
        parser.error("there is nothing to run")
    start, counts = time.monotonic(), {(kind, mode): Counter() for kind, _, mode in jobs}
    with tempfile.TemporaryDirectory() as cache:
        os.environ["ADSIL_CACHE_DIR"] = cache
        for done, ((kind, seed, mode), verdict, evidence) in enumerate(verdicts(jobs, options), 1):
            counts[kind, mode][verdict] += 1
            if done % PROGRAMS_A_PROCESS == 0:
                print(f"{done} of {len(jobs)}", file=sys.stderr, flush=True)
            if verdict in FAULTS:
                shown = evidence if options.shrink else evidence.partition("\n")[0][:160]
                print(verdict, keep(options.finds, kind, seed, mode, evidence), shown, flush=True)
    for (kind, mode), found in counts.items():
        row = ", ".join(f"{count} {verdict}" for verdict, count in found.most_common())
        print(f"{kind:<8}{name_of(mode):<22}{row}")
    faults = sum(found[verdict] for found in counts.values() for verdict in FAULTS)
    seconds, used = time.monotonic() - start, sum(os.times()[:4])
    print(f"{len(jobs)} runs, {faults} faults, {seconds:.0f} s, {used:.0f} CPU-seconds")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())

"""The time that `adsil-opt --differentiate` takes, on a function and on one a tenth of its size."""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BLOCKS, BLOCK_LENGTH = 500, 20
VARIABLES = "abcdef"
SLOWEST_S, STEEPEST = 5.0, 13.0


def program(blocks):
    """A chain of blocks that update named variables. Each may skip the next, or loop back."""
    rng = random.Random(0)
    lines = [
        "func @f(%x: f64) -> f64 {",
        "entry:",
        f"  br b0({', '.join(['%x'] * len(VARIABLES))})",
    ]
    for block in range(blocks):
        held = {name: f"%{name}{block}" for name in VARIABLES}
        lines.append(f"b{block}({', '.join(f'{value}: f64' for value in held.values())}):")
        for step in range(BLOCK_LENGTH // 2 - 1):  # each with its `debug_value`
            a, b, name = *rng.choices(list(held.values()), k=2), rng.choice(VARIABLES)
            operation = rng.choice([f"add {a}, {b}", f"mul {a}, {b}", f"sin {a}"])
            held[name] = f"%{name}{block}.{step}"
            lines += [f"  {held[name]} = {operation}", f'  debug_value {held[name]}, "{name}"']
        other = block - 4 if block % 5 == 4 else block + 1 if block % 5 == 3 else block + 2
        passed = ", ".join(held.values())
        lines.append(f"  %c.{block} = cmp lt {held['a']}, {held['b']}")
        lines.append(f"  cond_br %c.{block}, b{block + 1}({passed}), b{other}({passed})")
    lines += [f"b{blocks}({', '.join(f'%{name}: f64' for name in VARIABLES)}):", "  return %a", "}"]
    return "\n".join(lines)


def seconds(blocks):
    """For the whole command, from reading the text to writing the result: the best of three."""
    times = []
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "long.sil")
        source.write_text(program(blocks))
        command = [Path(sys.executable).with_name("adsil-opt"), "--differentiate", source]
        for _ in range(3):
            start = time.perf_counter()
            subprocess.run([*command, "-o", Path(folder, "out.sil")], check=True)
            times.append(time.perf_counter() - start)
    return min(times)


def main():
    small, large = seconds(BLOCKS // 10), seconds(BLOCKS)
    print("| Instructions | Blocks | Seconds | Growth |\n|--:|--:|--:|--:|")
    print(f"| {BLOCKS // 10 * BLOCK_LENGTH:,} | {BLOCKS // 10} | {small:.2f} | |")
    print(f"| {BLOCKS * BLOCK_LENGTH:,} | {BLOCKS} | {large:.2f} | {large / small:.1f} |")
    return int(large > SLOWEST_S or large > STEEPEST * small)


if __name__ == "__main__":
    raise SystemExit(main())

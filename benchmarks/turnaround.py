"""Times the compiler, from .mlir to cubin, and the simulator. Needs no GPU."""

import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np

import fa4_mlir as fa4
from fa4_mlir import _native

ROOT = Path(__file__).parents[1]
CHIPS = ["sm_100a", "sm_103a", "sm_90a"]


def seconds(call: Callable[[], object]) -> float:
    def once() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(3))


def time_compiler(example: str, chip: str) -> float:
    command = [ROOT / "build/bin/fa4-opt", ROOT / "examples" / example, f"--chip={chip}"]
    return seconds(partial(subprocess.check_output, [*command, "--emit=cubin"]))


def time_simulator(chip: str, *, checks: bool) -> float:
    q, k, v = np.random.default_rng(0).normal(size=(3, 1, 1024, 8, 128)).astype(ml_dtypes.bfloat16)
    with fa4.simulator(chip):
        _native.simulator().fa4sim_set_checks(int(checks), None)
        fa4.attention(q, k, v)
        return seconds(partial(fa4.attention, q, k, v))


def main() -> None:
    print("| measured seconds | compile prefill | compile fp4_kv | simulate | with checks |")
    print("|---|---|---|---|---|")
    for chip in CHIPS:
        times = [time_compiler(name, chip) for name in ("prefill.mlir", "fp4_kv.mlir")]
        times += [time_simulator(chip, checks=checks) for checks in (False, True)]
        print(f"| {chip} | {' | '.join(f'{x:.2f}' for x in times)} |")


if __name__ == "__main__":
    main()

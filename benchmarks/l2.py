"""Measures what each L2 switch does to time, and to the bytes read from DRAM.

Before every measured call, other data streams through L2. Prefill is bf16 with 16 heads of 128.
Decode is of sequences that share a prefix of 21 MB. Nsight Compute counts the bytes, in a second
run of this script.
"""

import argparse
import contextlib
import csv
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch

import fa4_mlir as fa4
from caches import DIM, HEADS, KV_HEADS, check_rows, describe_gpu, reference
from low_precision import gaussian
from method import TOKENS, WIDTH

PREFILL_LENGTHS = 8192, 32768
PREFIX_PAGES, PAGE_SIZE, SHARERS = 80, 64, 4
# Streaming it takes longer than the host needs to enqueue the next call.
STREAMED_BYTES = 1 << 29
# A single counter needs no replay, which would disturb L2.
METRIC = "dram__bytes_read.sum"
# The kernel of torch.cuda._sleep, which ends each case in the profile.
MARKER = "spin_kernel"


class Case(NamedTuple):
    work: str
    switches: str
    call: Callable[[], torch.Tensor]
    # Of the first sequence's last query.
    expected: torch.Tensor
    repeats: int
    context: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext


def switched(**switches: bool) -> str:
    return " and ".join(name for name, on in switches.items() if on) or "none"


def prefill_cases() -> Iterator[Case]:
    for length in PREFILL_LENGTHS:
        q, k, v = (gaussian(TOKENS // length, length, WIDTH // DIM, DIM) for _ in range(3))
        expected = reference(q[0, -1:], k, v)
        for causal, order, hints in itertools.product((False, True), repeat=3):
            if order and not causal:  # Dense work is in that order anyway.
                continue
            work = f"{'causal' if causal else 'dense'} prefill, {len(q)} x {length}"
            switches = {"l2_order": order, "l2_hints": hints}
            call = partial(fa4.attention, q, k, v, causal=causal, **switches)
            yield Case(work, switched(**switches), call, expected, repeats=3)


def decode_cases() -> Iterator[Case]:
    q, keys = gaussian(SHARERS, 1, HEADS, DIM), PREFIX_PAGES * PAGE_SIZE
    prefix = gaussian(2, PREFIX_PAGES, PAGE_SIZE, KV_HEADS, DIM)
    expected = reference(q[0], *prefix.view(2, 1, keys, KV_HEADS, DIM))
    indices = {
        "kv_lengths": torch.full((SHARERS,), keys, dtype=torch.int32, device="cuda"),
        "page_table": torch.arange(PREFIX_PAGES, device="cuda").int().repeat(SHARERS, 1),
    }
    for persist in False, True:
        yield Case(
            f"decode, {SHARERS} x {keys} shared",
            switched(persist=persist),
            partial(fa4.attention, q, *prefix, **indices),
            expected,
            repeats=50,
            context=partial(fa4.persist, prefix) if persist else contextlib.nullcontext,
        )


@contextlib.contextmanager
def warmed(case: Case, other: torch.Tensor) -> Iterator[None]:
    with case.context():
        for _ in range(2):
            other.sum()
            out = case.call()
        check_rows(f"{case.work} with {case.switches}", out[0, -1:], case.expected)
        yield
        # Leaving fa4.persist frees its lines at once.
        torch.cuda.synchronize()


def microseconds(case: Case, other: torch.Tensor) -> float:
    spans = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(case.repeats)]
    time.sleep(0.1)
    with warmed(case, other):
        for start, end in spans:
            other.sum()
            start.record()
            case.call()
            end.record()
    return 1000 * statistics.median(start.elapsed_time(end) for start, end in spans)


def launch_for_profiler(cases: list[Case], other: torch.Tensor) -> None:
    for case in cases:
        with warmed(case, other):
            other.sum()
            torch.cuda.synchronize()
            with torch.cuda.profiler.profile():
                case.call()
                torch.cuda._sleep(1)


def dram_bytes() -> list[float]:
    """For each case, summed over its kernels."""
    with tempfile.NamedTemporaryFile("r") as log:
        options = ["--profile-from-start=off", "--clock-control=none", "--cache-control=none"]
        options += [f"--metrics={METRIC}", "--print-units=base", "--csv", f"--log-file={log.name}"]
        run = subprocess.run(["ncu", *options, sys.executable, __file__, "--launch"])
        lines = log.readlines()
    if run.returncode:
        raise SystemExit(f"ncu failed, which --no-ncu avoids:\n{''.join(lines[-20:])}")
    totals = [0.0]
    for row in csv.DictReader(line for line in lines if line.startswith('"')):
        if MARKER in row["Kernel Name"]:
            totals.append(0.0)
        else:
            totals[-1] += float(row["Metric Value"].replace(",", ""))
    return totals[:-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-ncu", action="store_true", help="only measure time")
    parser.add_argument("--launch", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    torch.manual_seed(0)
    cases = [*prefill_cases(), *decode_cases()]
    other = torch.zeros(STREAMED_BYTES // 4, device="cuda")
    if options.launch:
        launch_for_profiler(cases, other)
        return

    rounds = [[microseconds(case, other) for case in cases] for _ in range(3)]
    times = [statistics.median(column) for column in zip(*rounds, strict=True)]
    read = [""] * len(cases) if options.no_ncu else [f"{n / 1e6:.1f}" for n in dram_bytes()]
    print(f"{describe_gpu()}\n\n| work | switched on | µs | time of none | MB from DRAM |")
    print("|---" * 5 + "|")
    baselines: dict[str, float] = {}
    for case, us, megabytes in zip(cases, times, read, strict=True):
        ratio = us / baselines.setdefault(case.work, us)
        print(f"| {case.work} | {case.switches} | {us:.1f} | {ratio:.3f} | {megabytes} |")


if __name__ == "__main__":
    main()

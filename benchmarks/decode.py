"""Times decode beside cuDNN: one query, 32 heads over 8, dim 128. The method is method.py's.

GB/s counts the bytes of the cache that a row reads. Paged caches hold the same values in
randomly permuted pages of 16.
"""

import argparse
import timeit
from functools import partial
from statistics import geometric_mean, median
from typing import NamedTuple

import torch

import fa4_mlir as fa4
from caches import (
    DIM,
    HEADS,
    KV_HEADS,
    Cache,
    cache_bytes,
    check_rows,
    cudnn_decode,
    describe_gpu,
    map_rows,
    reference,
)
from low_precision import FORMATS, gaussian
from method import capture, milliseconds

# batch, keys
SUITE = [(64, 1 << 13), (16, 1 << 15), (1, 1 << 17), (1, 1 << 20)]
PAGE_SIZE = 16
PEER, PAGED = "cuDNN, bf16", ", paged"
MODES = ["plain calls", "CUDA graph replays"]


class Figure(NamedTuple):
    ms: float
    bytes: int


def in_pages(k: Cache, v: Cache) -> dict[str, Cache]:
    """The keywords of attention over the same keys and values."""
    batch, keys = k.shape[:2]
    table = torch.randperm(batch * keys // PAGE_SIZE, device="cuda")
    sources = table.argsort()

    def scatter(part: torch.Tensor) -> torch.Tensor:
        return part.view(-1, PAGE_SIZE, *part.shape[2:])[sources]

    return {
        "k": map_rows(k, scatter),
        "v": map_rows(v, scatter),
        "kv_lengths": torch.full((batch,), keys, dtype=torch.int32, device="cuda"),
        "page_table": table.view(batch, -1).int(),
    }


def run_case(
    batch: int, keys: int, formats: list[str], num_splits: int | None
) -> dict[tuple[str, str], Figure]:
    """By mode and row."""
    q = gaussian(batch, 1, HEADS, DIM)
    wide = [gaussian(batch, keys, KV_HEADS, DIM) for _ in range(2)]
    ours = partial(fa4.attention, q, num_splits=num_splits)
    ends = sorted({0, batch - 1})
    calls, sizes = {}, {}
    for format in "bf16", *formats:
        k, v = wide if format == "bf16" else (fa4.quantize(x, format) for x in wide)
        rows = {PEER: partial(cudnn_decode, q, k, v)} if format == "bf16" else {}
        rows |= {format: partial(ours, k, v), format + PAGED: partial(ours, **in_pages(k, v))}
        expected = torch.stack([reference(q[b], k, v, sequence=b) for b in ends])
        for row, call in rows.items():
            label = f"{row} at {batch} x {keys}"
            check_rows(label, call()[ends], expected)
            replay = capture(call)
            check_rows(f"the graph of {label}", replay()[ends], expected)
            calls[MODES[0], row], calls[MODES[1], row] = call, replay
            sizes[row] = cache_bytes(k) + cache_bytes(v)
    times = zip(calls, milliseconds(*calls.values()), strict=True)
    return {(mode, row): Figure(ms, sizes[row]) for (mode, row), ms in times}


def print_table(mode: str, cases: list[dict[tuple[str, str], Figure]]) -> None:
    def speedups(row: str, base: str) -> list[float]:
        return [case[mode, base].ms / case[mode, row].ms for case in cases]

    names = " | ".join(f"{batch} x {keys >> 10}K" for batch, keys in SUITE)
    print(f"\n| {mode}: µs, GB/s, times cuDNN | {names} | geometric mean | time of unpaged |")
    print("|---" * (len(SUITE) + 3) + "|")
    for row in (row for m, row in cases[0] if m == mode):
        ratios, figures = speedups(row, PEER), [case[mode, row] for case in cases]
        cells = " | ".join(
            f"{1000 * ms:.0f}, {size / ms / 1e6:.0f}, {ratio:.2f}"
            for (ms, size), ratio in zip(figures, ratios, strict=True)
        )
        costs = speedups(row.removesuffix(PAGED), row)
        paging = f"{geometric_mean(costs):.2f}, at worst {max(costs):.2f}" if PAGED in row else ""
        print(f"| {row} | {cells} | {geometric_mean(ratios):.2f} | {paging} |")


def host_microseconds() -> float:
    """What enqueuing one warmed call takes, for a cache so short that the GPU keeps up."""
    k, v = (fa4.quantize(gaussian(1, 256, KV_HEADS, DIM), "nvfp4") for _ in range(2))
    call = partial(fa4.attention, gaussian(1, 1, HEADS, DIM), **in_pages(k, v))
    call()
    return 1e4 * median(timeit.repeat(call, torch.cuda.synchronize, repeat=21, number=100))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--num-splits", type=int, help="instead of the heuristic")
    parser.add_argument(
        "--formats", nargs="*", choices=FORMATS, default=["nvfp4"], help="those timed beside bf16"
    )
    options = parser.parse_args()
    torch.manual_seed(0)
    print(describe_gpu(), flush=True)
    cases = [run_case(*case, options.formats, options.num_splits) for case in SUITE]
    for mode in MODES:
        print_table(mode, cases)
    print(f"\na paged NVFP4 call takes {host_microseconds():.0f} µs on the host")


if __name__ == "__main__":
    main()

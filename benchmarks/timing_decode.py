"""Estimates how fast a B200 reads the caches of decode.py's suite. Needs no GPU."""

from functools import partial

import torch

import fa4_mlir as fa4
from caches import DIM, HEADS, KV_HEADS, Cache, cache_bytes, map_rows
from decode import SUITE
from timing import B200, store, time_launches

GPU, SMS, GIGAHERTZ = B200
FORMATS = "nvfp4", "fp8", "bf16"
# The loop's rate comes from the difference of two lengths.
SHORT_KEYS, LONG_KEYS = 4096, 8192


def random_cache(batch: int, keys: int, format: str) -> Cache:
    """Every sequence and head holds the same Gaussian keys, as only a sample of them is run."""
    one = store(torch.randn(1, keys, 1, DIM, dtype=torch.bfloat16), format)
    return map_rows(one, lambda part: part.repeat(batch, 1, KV_HEADS, 1))


def estimate(
    batch: int, keys: int, format: str, num_splits: int | None = None
) -> tuple[int, list[int]]:
    """The bytes of the cache, and the clocks of each launch."""
    q = torch.randn(batch, 1, HEADS, DIM, dtype=torch.bfloat16)
    with fa4.simulator("sm_100a", sms=SMS):
        k, v = (random_cache(batch, keys, format) for _ in "kv")
        reports = time_launches(partial(fa4.attention, q, k, v, num_splits=num_splits))
    return cache_bytes(k) + cache_bytes(v), [report["estimated_clocks"] for report in reports]


def rate(size: float, clocks: int) -> str:
    return f"{size * GIGAHERTZ / 1e3 / clocks:.1f}"


def main() -> None:
    torch.manual_seed(0)
    cases = " | ".join(f"{batch} x {keys >> 10}K" for batch, keys in SUITE)
    print(f"| estimated TB/s, {GPU} | {cases} |\n|---|{'---|' * len(SUITE)}")
    for format in FORMATS:
        results = (estimate(*case, format) for case in SUITE)
        rates = (f"{rate(size, sum(each))} ({rate(size, max(each))})" for size, each in results)
        print(f"| {format} | {' | '.join(rates)} |", flush=True)

    (small, (fast,)), (large, (slow,)) = (
        estimate(1, keys, "nvfp4", num_splits=1) for keys in (SHORT_KEYS, LONG_KEYS)
    )
    in_loop = rate((large - small) * SMS / KV_HEADS, slow - fast)
    print(f"\nnvfp4, with every SM always in its loop: {in_loop}")


if __name__ == "__main__":
    main()

"""Checks and times causal prefill of a million tokens, and NVFP4 decode over ten million.

A needle is a key that one query scores far above all others, so its value is the output.
Errors are the worst row's relative L2 error.
"""

import math
import statistics
from collections.abc import Callable
from functools import partial

import torch

import fa4_mlir as fa4
from caches import (
    DIM,
    HEADS,
    KV_HEADS,
    cache_bytes,
    check_rows,
    describe_gpu,
    map_rows,
    reference,
)
from low_precision import gaussian
from method import extra_bytes, milliseconds
from peers import cudnn

MILLION = 1 << 20
NEEDLES = 16
# Ten million random keys weigh as much as one score of 17.
NEEDLE_SCORE = 30
# Leaves room in NVFP4's block scales for the needles.
GLOBAL_SCALE = 0.01


def needle_depths(keys: int) -> list[int]:
    """Both ends, both sides of a tile's edge, and an even spread."""
    edges = [0, 127, 128, keys - 1]
    spread = NEEDLES - len(edges)
    return edges + [keys * (i + 1) // (spread + 1) for i in range(spread)]


def needles_for(queries: torch.Tensor) -> torch.Tensor:
    wide = queries.float()
    return (wide * NEEDLE_SCORE * math.sqrt(DIM) / wide.square().sum(-1, keepdim=True)).bfloat16()


def seconds(call: Callable[[], object]) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1000


def prefill() -> None:
    q, k, v = (gaussian(1, MILLION, 1, DIM) for _ in range(3))
    askers = torch.arange(MILLION - NEEDLES, MILLION, device="cuda")
    depths = needle_depths(MILLION - NEEDLES)
    k[0, depths] = needles_for(q[0, askers])
    edges = torch.tensor([0, 1, 127, 128], device="cuda")
    rows = torch.cat([edges, torch.randint(MILLION, (108,), device="cuda"), askers])
    expected = reference(q[0, rows], k, v, last_key=rows)

    calls = {
        "fa4": partial(fa4.attention, q, k, v, causal=True),
        "cuDNN": partial(cudnn, q, k, v, causal=True),
    }
    checks = []
    for name, call in calls.items():
        out = call()[0]
        sampled = check_rows(f"{name}'s prefill", out[rows], expected)
        found = check_rows(f"{name}'s needles", out[askers], v[0, depths].double())
        checks.append(f"{sampled:.1e} | {found:.1e} | {extra_bytes(call)}")
    # One call outlasts do_bench's whole budget, so each round is one call.
    rounds = [[seconds(call) for call in calls.values()] for _ in range(3)]
    times = [statistics.median(column) for column in zip(*rounds, strict=True)]

    print(
        f"\n| causal prefill of {MILLION} | ms | TFLOP/s | times cuDNN "
        f"| error of {len(rows)} rows | of {NEEDLES} needles | extra bytes |"
    )
    print("|---" * 7 + "|")
    for name, time, check in zip(calls, times, checks, strict=True):
        speed = 2 * MILLION**2 * DIM / time / 1e12
        print(f"| {name} | {1000 * time:.0f} | {speed:.0f} | {times[1] / time:.2f} | {check} |")


def nvfp4_cache(keys: int) -> fa4.QuantizedTensor:
    """Gaussian, and made in pieces, since it would not fit in 16 bits."""
    codes, scales = (
        torch.empty((1, keys, KV_HEADS, DIM // n), dtype=torch.uint8, device="cuda")
        for n in (2, 16)
    )
    for start in range(0, keys, MILLION):
        piece = fa4.quantize(gaussian(1, MILLION, KV_HEADS, DIM), "nvfp4", GLOBAL_SCALE)
        codes[:, start : start + MILLION] = piece.codes
        scales[:, start : start + MILLION] = piece.scales
    return fa4.QuantizedTensor(codes, scales, GLOBAL_SCALE, "nvfp4")


def prepare_decode(keys: int) -> tuple[Callable[[], torch.Tensor], int, str]:
    """A checked call, the bytes that it reads, and the cells that report the check."""
    q, k, v = gaussian(1, 1, HEADS, DIM), nvfp4_cache(keys), nvfp4_cache(keys)
    # The other heads average over the whole cache.
    askers = list(range(0, HEADS, HEADS // NEEDLES))
    places = 0, needle_depths(keys), [head // (HEADS // KV_HEADS) for head in askers]
    needles = fa4.quantize(needles_for(q[0, 0, askers]), "nvfp4", GLOBAL_SCALE)
    k.codes[places], k.scales[places] = needles.codes, needles.scales

    call = partial(fa4.attention, q, k, v)
    out = call()[0]
    error = check_rows(f"decode over {keys}", out, reference(q[0], k, v))
    planted = map_rows(v, lambda part: part[places]).dequantize().double()
    found = check_rows(f"needles among {keys}", out[0, askers], planted)
    return call, cache_bytes(k) + cache_bytes(v), f"{error:.1e} | {found:.1e} | {extra_bytes(call)}"


def decode() -> None:
    lengths = MILLION, 10 * MILLION
    calls, sizes, checks = zip(*map(prepare_decode, lengths), strict=True)
    times = milliseconds(*calls)
    print(
        f"\n| NVFP4 decode, keys | ms | GB/s | times the first | error of {HEADS} heads "
        f"| of {NEEDLES} needles | extra bytes |"
    )
    print("|---" * 7 + "|")
    for keys, ms, size, check in zip(lengths, times, sizes, checks, strict=True):
        print(f"| {keys} | {ms:.3f} | {size / ms / 1e6:.0f} | {ms / times[0]:.2f} | {check} |")


def main() -> None:
    torch.manual_seed(0)
    print(describe_gpu())
    prefill()
    decode()


if __name__ == "__main__":
    main()

"""Times forward attention beside cuDNN, on the GPU that PyTorch finds.

Data are random bf16 with batch x length = 32768 and heads x dim = 2048. A figure is the
median of three interleaved rounds. Cards differ and throttle, so compare only within a run.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from triton.testing import do_bench

import fa4_mlir as fa4
from caches import describe_gpu

TOKENS = 32768
WIDTH = 2048
# dim, length
SUITE = [(128, 1024), (128, 4096), (128, 8192), (128, 16384), (64, 8192), (256, 8192)]


def cudnn(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *, causal: bool) -> torch.Tensor:
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        heads_first = (x.transpose(1, 2) for x in (q, k, v))
        out = torch.nn.functional.scaled_dot_product_attention(*heads_first, is_causal=causal)
    return out.transpose(1, 2)


def milliseconds(*calls: Callable[[], object]) -> list[float]:
    rounds: list[list[float]] = [[] for _ in calls]
    for _ in range(3):
        for call, times in zip(calls, rounds, strict=True):
            time.sleep(0.1)
            times.append(do_bench(call, warmup=5, rep=30))
    return [statistics.median(times) for times in rounds]


def extra_bytes(call: Callable[[], torch.Tensor | tuple[torch.Tensor, ...]]) -> int:
    """Device memory that a warmed call takes beyond its results, from PyTorch or the driver."""

    def outside_pytorch() -> int:
        free, total = torch.cuda.mem_get_info()
        return total - free - torch.cuda.memory_reserved()

    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated() + outside_pytorch()
    out = call()
    results = sum(x.nbytes for x in out) if isinstance(out, tuple) else out.nbytes
    return torch.cuda.max_memory_allocated() + outside_pytorch() - before - results


def random_nvfp4(like: torch.Tensor) -> fa4.QuantizedTensor:
    *outer, dim = like.shape
    codes = torch.randint(256, (*outer, dim // 2), dtype=torch.uint8, device="cuda")
    scales = (0.25 + torch.rand(*outer, dim // 16, device="cuda") / 4).to(torch.float8_e4m3fn)
    global_scale = torch.ones((), device="cuda")
    return fa4.QuantizedTensor(codes, scales.view(torch.uint8), global_scale, "nvfp4")


def run_case(dim: int, length: int, *, causal: bool) -> float:
    """Prints one row of the table and returns our speed over cuDNN's."""
    shape = (TOKENS // length, length, WIDTH // dim, dim)
    q, k, v = (torch.randn(shape, dtype=torch.bfloat16, device="cuda") for _ in range(3))
    ours = partial(fa4.attention, q, k, v, causal=causal)
    theirs = partial(cudnn, q, k, v, causal=causal)
    fp4 = partial(fa4.attention, q, random_nvfp4(k), random_nvfp4(v), causal=causal)

    expected = theirs().float()
    difference = ((ours().float() - expected).norm() / expected.norm()).item()
    if not difference < 6e-3:
        raise SystemExit(f"dim {dim}, length {length}: differs from cuDNN by {difference:.1e}")

    gigaflop = 4 * TOKENS * length * WIDTH / (2e9 if causal else 1e9)
    speed, peer, speed_fp4 = (gigaflop / ms for ms in milliseconds(ours, theirs, fp4))
    print(
        f"| {dim} | {length} | {'causal' if causal else 'dense'} | {speed:.0f} | {peer:.0f} "
        f"| {speed / peer:.2f} | {speed_fp4:.0f} | {extra_bytes(ours)} |",
        flush=True,
    )
    return speed / peer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dim", type=int, help="only the cases of this head dimension")
    parser.add_argument("--length", type=int, help="only the cases of this length")
    options = parser.parse_args()
    cases = [(d, n) for d, n in SUITE if options.dim in (None, d) and options.length in (None, n)]
    if not cases:
        parser.error(f"no such case; the (dim, length) pairs are {SUITE}")

    print(f"{describe_gpu()} TFLOP/s\n")
    print("| dim | length | mask | fa4 | cuDNN | ratio | fa4, NVFP4 K and V | extra bytes |")
    print("|---|---|---|---|---|---|---|---|")
    ratios = [run_case(*case, causal=causal) for case in cases for causal in (False, True)]
    print(f"\ngeometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()

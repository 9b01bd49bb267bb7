"""Times a training step's attention, forward and backward, beside cuDNN and FlashAttention-3.

All cases are causal and bf16, and FLOPs are 3.5 times the forward pass's. Each step is replayed
as a CUDA graph, so every kernel counts and the host does not. The method is method.py's.
"""

import argparse
import statistics
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

import fa4_mlir as fa4
import peers
from caches import describe_gpu
from method import milliseconds
from speed import BOUNDS, Tensors, require_close

CUDNN, FLASH = "cuDNN", "FlashAttention-3"


class Case(NamedTuple):
    # Equal lengths are a batch, and others are packed.
    lengths: list[int]
    heads: int
    kv_heads: int
    dim: int
    dim_v: int | None = None
    dropout_p: float = 0.0

    @property
    def is_packed(self) -> bool:
        return len(set(self.lengths)) > 1

    def __str__(self) -> str:
        count, first, last = len(self.lengths), self.lengths[0], self.lengths[-1]
        batch = f"{count} packed, {first} to {last}" if self.is_packed else f"{count} x {first}"
        dims = f"{self.dim} and {self.dim_v}" if self.dim_v else self.dim
        return f"{batch} | {self.heads}/{self.kv_heads} | {dims}"


_SHAPES = [
    Case([8192], 32, 8, 128),
    Case([4096], 16, 2, 128),
    Case([1024] * 16, 12, 12, 64),
    Case([4096] * 2, 8, 8, 256),
]
SUITES = {
    "training": [
        *_SHAPES,
        Case(np.geomspace(50, 5011, 24).round().astype(int).tolist(), 32, 8, 128),
    ],
    "kv_heads": [Case([4096], n * round(16 / n), n, 128) for n in range(1, 9)],
    "dropout": [case._replace(dropout_p=0.1) for case in _SHAPES],
    "others": [
        Case([4096] * 2, 16, 16, 192, 128),
        Case([8192], 8, 1, 256),
        Case([2048] * 4, 32, 4, 64),
        Case([1000, 3096], 16, 2, 128),
    ],
}


def list_attentions(case: Case) -> dict[str, Callable[..., torch.Tensor]]:
    flash = None if case.dropout_p else peers.import_flash(FLASH)
    if not case.is_packed:
        found = {"fa4": fa4.attention, CUDNN: peers.cudnn}
        found = {name: partial(x, dropout_p=case.dropout_p) for name, x in found.items()}
        return found | ({FLASH: flash.flash_attn_func} if flash else {})
    offsets = torch.tensor(np.cumsum([0, *case.lengths]), dtype=torch.int32, device="cuda")
    longest = max(case.lengths)
    sequences = {
        "cu_seqlens_q": offsets,
        "cu_seqlens_k": offsets,
        "max_seqlen_q": longest,
        "max_seqlen_k": longest,
    }
    found = {"fa4": fa4.attention} | ({FLASH: flash.flash_attn_varlen_func} if flash else {})
    return {name: partial(x, **sequences) for name, x in found.items()}


def capture_step(
    attention: Callable[..., torch.Tensor], dout: torch.Tensor, qkv: Tensors
) -> Callable[[], Tensors]:
    """Autograd ties a leaf to a stream, so each graph has leaves of its own."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def step() -> Tensors:
        leaves = [x.detach().requires_grad_() for x in qkv]
        return torch.autograd.grad(attention(*leaves, causal=True), leaves, dout)

    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph, stream=stream):
        gradients = step()

    def replay(_: object = step) -> Tensors:
        graph.replay()
        return gradients

    return replay


def run_case(case: Case) -> dict[str, float]:
    """TFLOP/s by library."""
    rows = (sum(case.lengths),) if case.is_packed else (len(case.lengths), case.lengths[0])
    dim_v = case.dim_v or case.dim
    shapes = (
        (case.heads, dim_v),
        (case.heads, case.dim),
        (case.kv_heads, case.dim),
        (case.kv_heads, dim_v),
    )
    dout, *qkv = (torch.randn(*rows, *x, dtype=torch.bfloat16, device="cuda") for x in shapes)
    steps = {name: capture_step(x, dout, tuple(qkv)) for name, x in list_attentions(case).items()}
    # Each library drops other weights.
    for name in () if case.dropout_p else steps:
        require_close(f"{case}: {name}", steps[name](), steps["fa4"](), BOUNDS["backward"])
    gigaflop = 3.5 * sum(n * n for n in case.lengths) * case.heads * (case.dim + dim_v) / 1e9
    return {
        name: gigaflop / ms for name, ms in zip(steps, milliseconds(*steps.values()), strict=True)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    suites = parser.parse_args().suites
    if not torch.cuda.is_available():
        sys.exit("no GPU was found")
    for suite in suites:
        print(f"\n{suite}: {describe_gpu()} TFLOP/s\n")
        print(f"| sequences | heads | dim | fa4 | {CUDNN} | {FLASH} | fa4 over the better |")
        print(f"{'|---' * 7}|")
        ratios = []
        for case in SUITES[suite]:
            speeds = run_case(case)
            cells = [f"{speeds[x]:.0f}" if x in speeds else "" for x in ("fa4", CUDNN, FLASH)]
            ratios.append(speeds.pop("fa4") / max(speeds.values(), default=np.nan))
            print(f"| {case} | {' | '.join(cells)} | {ratios[-1]:.2f} |", flush=True)
        print(f"| geometric mean{' |' * 6} {statistics.geometric_mean(ratios):.3f} |")


if __name__ == "__main__":
    main()

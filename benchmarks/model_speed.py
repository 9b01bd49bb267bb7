"""Times the attention of common models beside cuDNN and FlashAttention-3, as graph replays.

The method is method.py's.
"""

import sys
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

import torch

import fa4_mlir as fa4
import peers
from caches import describe_gpu
from low_precision import gaussian
from method import replay_microseconds
from speed import BOUNDS, require_close

PEERS = "cuDNN", "FlashAttention-3"


class Layer(NamedTuple):
    batch: int
    queries: int
    keys: int
    heads: int
    kv_heads: int
    dim: int
    dim_v: int
    causal: bool

    def operands(self, device: str = "cuda") -> list[torch.Tensor]:
        rows = [(self.queries, self.heads, self.dim)]
        rows += [(self.keys, self.kv_heads, dim) for dim in (self.dim, self.dim_v)]
        return [gaussian(self.batch, *shape, device=device) for shape in rows]

    def flops(self) -> float:
        scores = self.batch * self.heads * self.queries * self.keys / (1 + self.causal)
        return 2 * scores * (self.dim + self.dim_v)


SUITE = {
    "Llama, a short prompt": Layer(1, 512, 512, 32, 8, 128, 128, True),
    "Llama": Layer(1, 2048, 2048, 32, 8, 128, 128, True),
    "DeepSeek's prefill": Layer(1, 4096, 4096, 32, 32, 192, 128, True),
    "Phi-3": Layer(2, 4096, 4096, 32, 32, 96, 96, True),
    "FLUX": Layer(1, 4608, 4608, 24, 24, 128, 128, False),
    "SDXL's cross-attention": Layer(8, 4096, 77, 10, 10, 64, 64, False),
    "ViT": Layer(128, 197, 197, 12, 12, 64, 64, False),
    "SigLIP": Layer(32, 729, 729, 16, 16, 72, 72, False),
    "BERT": Layer(32, 512, 512, 16, 16, 64, 64, False),
}


def measure(layer: Layer, others: dict[str, peers.Attention]) -> list[float]:
    """The TFLOP/s of fa4, and then of the others."""
    q, k, v = layer.operands()
    calls = [partial(f, q, k, v, causal=layer.causal) for f in (fa4.attention, *others.values())]
    for name, call in zip(others, calls[1:], strict=True):
        require_close(f"{layer}: {name}", (call(),), (calls[0](),), BOUNDS["forward"])
    return [1e-6 * layer.flops() / us for us in replay_microseconds(*calls)]


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("no GPU was found")
    others = {name: f for name, f in peers.find_installed().items() if name in PEERS}
    torch.manual_seed(0)
    print(describe_gpu(), end="\n\n")
    sizes = "batch, queries x keys, heads, dim"
    print(f"| TFLOP/s | {sizes} | fa4 | {' | '.join(others)} | speed over the better |")
    print("|---" * (4 + len(others)) + "|")
    ratios = []
    for name, layer in SUITE.items():
        speeds = measure(layer, others)
        ratios.append(speeds[0] / max(speeds[1:]))
        shape = f"{layer.batch}, {layer.queries} x {layer.keys}, {layer.heads}, {layer.dim}"
        cells = " | ".join(f"{speed:.0f}" for speed in speeds)
        causal = ", causal" * layer.causal
        print(f"| {name} | {shape}{causal} | {cells} | {ratios[-1]:.2f} |", flush=True)
    print(f"| geometric mean {'| ' * (2 + len(others))}| {geometric_mean(ratios):.3f} |")


if __name__ == "__main__":
    main()

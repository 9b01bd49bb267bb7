"""Times the gradients beside cuDNN's. The data and the method are forward.py's.

Both go through PyTorch's autograd, from a forward pass that is not timed.
"""

import argparse
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean

import torch

import fa4_mlir as fa4
from caches import describe_gpu
from forward import TOKENS, WIDTH, cudnn, extra_bytes, milliseconds

DIMS = 128, 64

Tensors = tuple[torch.Tensor, ...]


def differentiator(out: torch.Tensor, qkv: Tensors, dout: torch.Tensor) -> Callable[[], Tensors]:
    return partial(torch.autograd.grad, out, qkv, dout, retain_graph=True)


def deterministically(call: Callable[[], Tensors]) -> Tensors:
    torch.use_deterministic_algorithms(True)
    try:
        return call()
    finally:
        torch.use_deterministic_algorithms(False)


def run_case(dim: int, length: int, *, causal: bool) -> float:
    """Prints one row of the table and returns our speed over cuDNN's."""
    shape = TOKENS // length, length, WIDTH // dim, dim
    dout, *inputs = (torch.randn(shape, dtype=torch.bfloat16, device="cuda") for _ in range(4))
    qkv = tuple(x.requires_grad_() for x in inputs)
    ours = differentiator(fa4.attention(*qkv, causal=causal), qkv, dout)
    theirs = differentiator(cudnn(*qkv, causal=causal), qkv, dout)
    ordered = partial(deterministically, ours)

    for call in ours, ordered:
        for name, actual, expected in zip(("dq", "dk", "dv"), call(), theirs(), strict=True):
            difference = (actual.float() - expected.float()).norm() / expected.float().norm()
            if not difference < 8e-3:
                raise SystemExit(f"dim {dim}: {name} differs from cuDNN's by {difference:.1e}")

    gigaflop = 2.5 * 4 * TOKENS * length * WIDTH / (2e9 if causal else 1e9)
    speed, peer, speed_ordered = (gigaflop / ms for ms in milliseconds(ours, theirs, ordered))
    extra = extra_bytes(ours) / (TOKENS * WIDTH)
    print(
        f"| {dim} | {length} | {'causal' if causal else 'dense'} | {speed:.0f} | {peer:.0f} "
        f"| {speed / peer:.2f} | {speed_ordered:.0f} | {extra:.2f} |",
        flush=True,
    )
    return speed / peer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=int, default=8192, choices=[2**n for n in range(10, 16)])
    length = parser.parse_args().length
    # Otherwise deterministic mode would time a fill of each new tensor too.
    torch.utils.deterministic.fill_uninitialized_memory = False

    print(f"{describe_gpu()} TFLOP/s\n")
    print("| dim | length | mask | fa4 | cuDNN | ratio | deterministic | extra bytes per element |")
    print("|---" * 8 + "|")
    ratios = [run_case(dim, length, causal=causal) for dim in DIMS for causal in (False, True)]
    print(f"\ngeometric mean of the ratios: {geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()

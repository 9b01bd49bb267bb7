"""Times what the host spends on a warmed tiny call, beside PyTorch's attention. Needs a GPU.

The clock stops when the last call has returned, not when its kernel has run. A burst is too short
to fill the GPU's queue.
"""

import time
from collections.abc import Callable
from statistics import median

import torch

import fa4_mlir as fa4
from caches import describe_gpu
from fa4_mlir.torch import scaled_dot_product_attention

SHAPE = 1, 64, 2, 64
BURST, ROUNDS = 100, 50


def microseconds(call: Callable[[], torch.Tensor]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(BURST):
        call()
    return (time.perf_counter() - start) / BURST * 1e6


def main() -> None:
    if not torch.cuda.is_available():
        raise SystemExit("this benchmark needs a GPU")
    q, k, v = (torch.randn(SHAPE, dtype=torch.bfloat16, device="cuda") for _ in range(3))
    heads_first = [x.transpose(1, 2) for x in (q, k, v)]
    theirs = torch.nn.functional.scaled_dot_product_attention
    calls = {
        "PyTorch's SDPA": lambda: theirs(*heads_first, is_causal=True),
        "fa4's SDPA": lambda: scaled_dot_product_attention(*heads_first, is_causal=True),
        "fa4.attention": lambda: fa4.attention(q, k, v, causal=True),
    }
    expected, sdpa, plain = (call() for call in calls.values())
    for actual in sdpa, plain.transpose(1, 2):
        torch.testing.assert_close(actual, expected, rtol=2e-2, atol=2e-2)

    rounds = [[microseconds(call) for call in calls.values()] for _ in range(ROUNDS)]
    times = [median(column) for column in zip(*rounds, strict=True)]
    print(f"{describe_gpu()}\n\n| Call | Host µs | Over PyTorch's |\n|---|---|---|")
    for name, spent in zip(calls, times, strict=True):
        print(f"| {name} | {spent:.1f} | {spent / times[0]:.2f} |")


if __name__ == "__main__":
    main()

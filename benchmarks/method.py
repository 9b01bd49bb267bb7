"""How the benchmarks measure.

Data are random bf16 with batch x length = 32768 and heads x dim = 2048. A figure is the
median of three interleaved rounds. Cards differ and throttle, so compare only within a run.
"""

import statistics
import time
from collections.abc import Callable

import torch
from triton.testing import do_bench

TOKENS = 32768
WIDTH = 2048


def milliseconds(*calls: Callable[[], object]) -> list[float]:
    rounds: list[list[float]] = [[] for _ in calls]
    for _ in range(3):
        for call, times in zip(calls, rounds, strict=True):
            time.sleep(0.1)
            times.append(do_bench(call, warmup=5, rep=30))
    return [statistics.median(times) for times in rounds]


def capture(call: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = call()

    # The graph reads the call's tensors, so it must keep them alive.
    def replay(_: object = call) -> torch.Tensor:
        graph.replay()
        return out

    return replay


def replay_microseconds(*calls: Callable[[], torch.Tensor]) -> list[float]:
    """For warmed calls, each as a CUDA graph, so that the host's time does not count."""
    return [1000 * ms for ms in milliseconds(*map(capture, calls))]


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

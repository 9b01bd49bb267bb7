"""Times an inference server's steps beside FlashAttention-3, as replays of CUDA graphs.

The suite has typical steps. The sweep goes over queries and head ratios, where a cliff shows
first. Every kernel of a call is counted, and the method is method.py's.
"""

import argparse
import sys
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import torch

import peers
from caches import describe_gpu
from method import replay_microseconds
from serving_cases import SUITE, Batch, K, uniform

PEER = "FlashAttention-3"
# The keywords of each further column, and the size of its pages.
VARIANTS: dict[str, tuple[dict[str, Any], int]] = {
    "no max_seqlen_q": ({"max_seqlen_q": None}, 16),
    "batch_invariant": ({"batch_invariant": True}, 16),
    "pages of 1": ({}, 1),
    "NVFP4": ({"format": "nvfp4"}, 16),
}

SWEPT_QUERIES = [1, 2, 3, 4, 6, 8, 12, 16, 17, 24, 32, 48, 64, 100, 128, 256, 400, 1024, 4096]
SWEPT_RATIOS = [1, 2, 4, 7, 8, 16]


def run_suite(peer: Any, variants: list[str]) -> None:
    print(f"| µs | {PEER} | fa4 | speed over it | {' | '.join(variants)} |")
    print("|---" * (4 + len(variants)) + "|")
    ratios = []
    for name, step in SUITE.items():
        batch = Batch(step)
        calls = [batch.flash_attention_3(peer), batch.ours()]
        for options, page_size in map(VARIANTS.__getitem__, variants):
            calls.append((batch if page_size == 16 else Batch(step, page_size)).ours(**options))
        theirs, ours, *others = replay_microseconds(*calls)
        ratios.append([theirs / ours, *(other / ours for other in others)])
        cells = " | ".join(f"{other:.0f}" for other in others)
        print(f"| {name} | {theirs:.1f} | {ours:.1f} | {theirs / ours:.2f} | {cells} |", flush=True)
    speed, *costs = map(geometric_mean, zip(*ratios, strict=True))
    cells = " | ".join(f"{cost:.2f} of fa4" for cost in costs)
    print(f"| geometric mean | | | {speed:.3f} | {cells} |\n")


def run_sweep(peer: Any) -> dict[int, list[float]]:
    """Our speed over the peer's by head ratio, for 8K keys and 4 KV heads."""
    print(f"| speed over {PEER}; queries | {' | '.join(map(str, SWEPT_QUERIES))} |")
    print("|---" * (1 + len(SWEPT_QUERIES)) + "|")
    speeds: dict[int, list[float]] = {}
    for ratio in SWEPT_RATIOS:
        speeds[ratio] = []
        for queries in SWEPT_QUERIES:
            sequences = min(max(2048 // queries, 1), 16)
            batch = Batch(uniform(queries, sequences, 8 * K, 4 * ratio, 4))
            theirs, ours = replay_microseconds(batch.flash_attention_3(peer), batch.ours())
            speeds[ratio].append(theirs / ours)
        cells = " | ".join(f"{speed:.2f}" for speed in speeds[ratio])
        print(f"| head ratio {ratio} | {cells} |", flush=True)
    return speeds


def draw(title: str, speeds: dict[int, list[float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for ratio, line in speeds.items():
        axes.plot(SWEPT_QUERIES, line, marker=".", label=str(ratio))
    axes.axhline(1, color="black", linewidth=0.5)
    axes.set_xscale("log", base=2)
    axes.set_ylim(bottom=0)
    axes.set(title=title, xlabel="queries of each sequence", ylabel=f"speed over {PEER}")
    axes.legend(title="heads for each KV head", ncols=len(speeds))
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["suite", "sweep"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--variants", nargs="*", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--plot", type=Path, default="sweep.svg", help="default: %(default)s")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("no GPU was found")
    if not (peer := peers.import_flash(PEER)):
        sys.exit(f"{PEER} is not installed")
    torch.manual_seed(0)
    print(describe_gpu(), end="\n\n")
    if "suite" in options.parts:
        run_suite(peer, options.variants)
    if "sweep" in options.parts:
        speeds = run_sweep(peer)
        try:
            draw(describe_gpu(), speeds, options.plot)
        except ImportError:
            sys.exit("the plot needs matplotlib")


if __name__ == "__main__":
    main()

"""Times attention and its gradients on the GPU, beside every peer that is installed.

It prints the tables of docs/performance.md, and draws its plot. The method is method.py's.
"""

import argparse
import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

import fa4_mlir as fa4
import peers
from caches import describe_gpu
from method import TOKENS, WIDTH, extra_bytes, milliseconds
from speed_report import OURS, Row, draw, format_table

# dim, length
SUITES = {
    "forward": [(128, 1024), (128, 4096), (128, 8192), (128, 16384), (64, 8192), (256, 8192)],
    "backward": [(128, 8192), (64, 8192)],
}
# On the relative L2 difference of each peer's results from ours.
BOUNDS = {"forward": 6e-3, "backward": 8e-3}
PRODUCTS = {"forward": 2, "backward": 5}

Tensors = tuple[torch.Tensor, ...]
Call = Callable[[], Tensors]


def random_nvfp4(like: torch.Tensor) -> fa4.QuantizedTensor:
    *outer, dim = like.shape
    codes = torch.randint(256, (*outer, dim // 2), dtype=torch.uint8, device="cuda")
    scales = (0.25 + torch.rand(*outer, dim // 16, device="cuda") / 4).to(torch.float8_e4m3fn)
    global_scale = torch.ones((), device="cuda")
    return fa4.QuantizedTensor(codes, scales.view(torch.uint8), global_scale, "nvfp4")


def deterministically(call: Call) -> Tensors:
    torch.use_deterministic_algorithms(True)
    try:
        return call()
    finally:
        torch.use_deterministic_algorithms(False)


def bind(attention: peers.Attention, qkv: Tensors, dout: torch.Tensor | None, causal: bool) -> Call:
    """Gradients go through autograd, from a forward pass that is not timed."""
    if dout is None:
        return lambda: (attention(*qkv, causal=causal),)
    return partial(
        torch.autograd.grad, attention(*qkv, causal=causal), qkv, dout, retain_graph=True
    )


def require_close(name: str, actual: Tensors, expected: Tensors, bound: float) -> None:
    for x, y in zip(actual, expected, strict=True):
        difference = (x.float() - y.float()).norm() / y.float().norm()
        if not difference < bound:
            sys.exit(f"{name} differs from fa4 by {difference:.1e}")


def run_case(
    suite: str, dim: int, length: int, causal: bool, others: dict[str, peers.Attention]
) -> Row:
    case = f"{suite}, dim {dim}, length {length}, {'causal' if causal else 'dense'}"
    print(case, file=sys.stderr, flush=True)
    shape, is_backward = (TOKENS // length, length, WIDTH // dim, dim), suite == "backward"
    random = partial(torch.randn, shape, dtype=torch.bfloat16, device="cuda")
    q, k, v = qkv = tuple(random(requires_grad=is_backward) for _ in "qkv")
    dout = random() if is_backward else None

    calls = {OURS: bind(fa4.attention, qkv, dout, causal)}
    ours = calls[OURS]()
    for name, attention in others.items():
        try:
            call = bind(attention, qkv, dout, causal)
            theirs = call()
        # Each library has its own way to refuse a case or a GPU.
        except Exception as error:
            print(f"  {name} cannot run it: {error!r:.200}", file=sys.stderr)
            continue
        require_close(f"{case}: {name}", theirs, ours, BOUNDS[suite])
        calls[name] = call
    if is_backward:
        ordered = calls["fa4, deterministic"] = partial(deterministically, calls[OURS])
        require_close(f"{case}: the deterministic sum", ordered(), ours, BOUNDS[suite])
    else:
        fp4 = q, random_nvfp4(k), random_nvfp4(v)
        calls["fa4, NVFP4 K and V"] = bind(fa4.attention, fp4, None, causal)

    gigaflop = 2 * PRODUCTS[suite] * TOKENS * length * WIDTH / (2e9 if causal else 1e9)
    speeds = (round(gigaflop / ms, 1) for ms in milliseconds(*calls.values()))
    extra = extra_bytes(calls[OURS]) / (TOKENS * WIDTH)
    return Row(dim, length, causal, dict(zip(calls, speeds, strict=True)), extra)


def measure(options: argparse.Namespace) -> tuple[str, dict[str, list[Row]]]:
    if not torch.cuda.is_available():
        sys.exit("no GPU was found; --load shows a saved run")
    # Otherwise deterministic mode would time a fill of each new tensor too.
    torch.utils.deterministic.fill_uninitialized_memory = False
    installed = peers.find_installed()
    if missing := [name for name in options.peers if name not in installed]:
        print(f"not installed: {', '.join(missing)}", file=sys.stderr)
    others = {name: installed[name] for name in options.peers if name in installed}
    return describe_gpu(), {
        suite: [
            run_case(suite, *case, causal, others)
            for case in SUITES[suite]
            for causal in (False, True)
        ]
        for suite in options.suites
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--peers", nargs="+", choices=peers.NAMES, default=peers.NAMES)
    parser.add_argument("--plot", type=Path, default="speed.svg", help="default: %(default)s")
    parser.add_argument("--save", type=Path, help="also write the figures, as JSON")
    parser.add_argument("--load", type=Path, help="show such figures, and measure nothing")
    options = parser.parse_args()

    if options.load:
        gpu, saved = json.loads(options.load.read_text())
        suites = {suite: [Row(*row) for row in rows] for suite, rows in saved.items()}
    else:
        gpu, suites = measure(options)
    if options.save:
        options.save.write_text(json.dumps([gpu, suites]) + "\n")
    for suite, rows in suites.items():
        print(f"{suite}: {gpu} TFLOP/s\n\n{format_table(rows)}\n", flush=True)
    try:
        draw(f"{gpu} TFLOP/s", suites, options.plot)
    except ImportError:
        sys.exit("the plot needs matplotlib")


if __name__ == "__main__":
    main()

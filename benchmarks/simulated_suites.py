"""Runs the serving and model suites on the simulator, at full size, and counts their MMA work.

Sampled rows are checked against float64. It takes up to twenty minutes on two cores.
"""

import argparse

import torch

import fa4_mlir as fa4
import model_speed
import serving_cases
from caches import DIM, check_rows

SMS = 148


def run_step(step: serving_cases.Step) -> float:
    """Gives the FLOPs that the rows need."""
    serving_cases.Batch(step, device="cpu").ours()
    seen = (n * (keys - (n - 1) / 2) for n, keys in zip(step.queries, step.keys, strict=True))
    return 4 * DIM * step.heads * sum(seen)


def run_layer(layer: model_speed.Layer) -> float:
    q, k, v = layer.operands("cpu")
    out = fa4.attention(q, k, v, causal=layer.causal)
    rows = torch.linspace(0, layer.queries - 1, 5).long()
    mask = torch.arange(layer.keys) <= rows[:, None] if layer.causal else None
    exact = (x[-1:].transpose(1, 2).double() for x in (q[:, rows], k, v))
    expected = torch.nn.functional.scaled_dot_product_attention(*exact, mask, enable_gqa=True)
    check_rows(str(layer), out[-1, rows], expected[0].transpose(0, 1))
    return layer.flops()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chip", default="sm_100a")
    chip = parser.parse_args().chip
    torch.manual_seed(0)
    print(f"| counted on {chip} | rows of a KV head | MMA work over what the rows need |")
    print("|---|---|---|")
    for name, case in (serving_cases.SUITE | model_speed.SUITE).items():
        with fa4.simulator(chip, sms=SMS) as simulator:
            if isinstance(case, serving_cases.Step):
                needed, queries = run_step(case), min(case.queries)
            else:
                needed, queries = run_layer(case), case.queries
            done = simulator.counters()["mma_flops"]
        rows = queries * case.heads // case.kv_heads
        print(f"| {name} | {rows} | {done / needed:.2f} |", flush=True)


if __name__ == "__main__":
    main()

"""Estimates the clocks of the gradients on a B200, beside FlashAttention-4's. Needs no GPU.

Its PTX comes from `make flash-attention-4`. Only its main kernel is counted.
"""

import sys

import numpy as np

import fa4_mlir as fa4
from timing import B200, HERE, time_launches, timed, to_host
from timing_cases import Shape, gaussian

SHAPES = [Shape(1, 16384, 128), Shape(2, 8192, 128), Shape(8, 2048, 128)]
GPU, SMS, _ = B200


def estimate(shape: Shape) -> list[int]:
    """FlashAttention-4's on single CTAs and on pairs, then our main kernel's and all of ours."""
    sys.path.append(str(HERE.parent / "scripts"))
    from run_flash_attention_4 import driver
    from run_flash_attention_4_backward import RULES_BROKEN, VARIANTS, make_launch

    random = np.random.default_rng(0)
    q, k, v, dout = inputs = [to_host(gaussian(shape, random)) for _ in range(4)]
    batch, tokens, heads, dim = q.shape
    lse = np.full((batch, heads, tokens), np.log(tokens), np.float32)

    def estimate_theirs(variant: str) -> int:
        dq = np.zeros((batch, heads, tokens * dim), np.float32)
        launch = make_launch(variant, inputs, lse, np.zeros_like(lse), dq, k.copy(), v.copy())
        simulator = driver.Simulator("sm_100a", sms=SMS, allow=",".join(RULES_BROKEN))
        return int(timed(lambda: simulator.run(launch))["estimated_clocks"])

    with fa4.simulator("sm_100a", sms=SMS):
        reports = time_launches(lambda: fa4.attention_backward(dout, q, k, v, q, lse))
    ours = [report["estimated_clocks"] for report in reports]
    return [*map(estimate_theirs, VARIANTS), max(ours), sum(ours)]


def main() -> None:
    print(
        f"| estimated clocks, {GPU} | FlashAttention-4 | on CTA pairs | fa4 | fa4, all launches |"
    )
    print(f"{'|---' * 5}|")
    for shape in SHAPES:
        print(f"| {shape} | {' | '.join(map(str, estimate(shape)))} |", flush=True)


if __name__ == "__main__":
    main()

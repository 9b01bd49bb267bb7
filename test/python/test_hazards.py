"""Our kernels under the simulator's checks, in many interleavings."""

import numpy as np
import pytest

import fa4_mlir as fa4
from devices import Simulated
from reference import quantize, random_qkv

SEEDS = 20


@pytest.mark.parametrize("chip", ["sm_100a", "sm_103a", "sm_90a"])
@pytest.mark.parametrize(
    ("dim", "format", "causal"),
    [
        (64, None, True),
        (128, None, False),
        (128, None, True),
        (256, None, False),
        (128, "nvfp4", False),
        (128, "nvfp4", True),
        (256, "mxfp4", True),
    ],
)
def test_clean_and_the_same_under_every_seed(chip, dim, format, causal):
    q, k, v = random_qkv(1, 300, 520, heads=2, kv_heads=1, dim=dim)
    k[:, :128] *= 6  # These are visited last, and force a rescale.
    if format:
        k, v = quantize(k, format), quantize(v, format)
    for seed in range(SEEDS):
        with fa4.simulator(chip, sms=1, seed=seed) as simulator:
            device = Simulated(simulator)
            if seed == 0:
                first, _ = device.check(q, k, v, causal=causal)
            else:
                np.testing.assert_array_equal(device.attention(q, k, v, causal=causal)[0], first)
            assert simulator.warnings() == []

"""Operands whose products are exact, so that matmul tests need no tolerance."""

import numpy as np

import driver


def exact_operand(rng, shape, dtype, order="C"):
    """Halves from -3 to 3. Sums of a few hundred products fit 13 bits, as Hopper's FP8 needs."""
    return (rng.integers(-6, 7, shape) / 2).astype(dtype, order=order)


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def pack_nibbles(matrix, axis=-1):
    """Two 4-bit values in each byte along `axis`, the first in the low bits."""
    codes = np.moveaxis(matrix.view(np.uint8), axis, -1)
    return np.ascontiguousarray(np.moveaxis(codes[..., ::2] | codes[..., 1::2] << 4, -1, axis))


def family(device):
    return "wgmma" if device.chip == "sm_90a" else "tcgen05"


def assert_modes(device, *modes):
    """Checks that the simulator met these descriptor modes. A GPU does not tell."""
    if isinstance(device, driver.Simulator):
        met = {name.removeprefix("mode:") for name in device.counters if name.startswith("mode:")}
        assert set(modes) <= met

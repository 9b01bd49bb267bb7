"""Operands whose products are exact, so that matmul tests need no tolerance."""

from dataclasses import dataclass

import numpy as np
from ml_dtypes import float4_e2m1fn, float8_e4m3fn, float8_e5m2, float8_e8m0fnu

import driver

ELEMENTS = {"e4m3": float8_e4m3fn, "e5m2": float8_e5m2, "e2m1": float4_e2m1fn}


def exact_operand(rng, shape, dtype, order="C"):
    """Halves from -3 to 3. Sums of a few hundred products fit 13 bits, as Hopper's FP8 needs."""
    return (rng.integers(-6, 7, shape) / 2).astype(dtype, order=order)


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def pack_nibbles(matrix, axis=-1):
    """Two 4-bit values in each byte along `axis`, the first in the low bits."""
    codes = np.moveaxis(matrix.view(np.uint8), axis, -1)
    return np.ascontiguousarray(np.moveaxis(codes[..., ::2] | codes[..., 1::2] << 4, -1, axis))


@dataclass
class Scaled:
    """A matrix whose rows run along K: as it is stored, and what it stands for."""

    elements: np.ndarray
    scales: np.ndarray
    values: np.ndarray

    @classmethod
    def random(cls, rng, shape, element, block):
        """The values are so close in size that f32 sums their products exactly."""
        codes = rng.integers(0, 16, shape, np.uint8)
        elements = codes.view(float4_e2m1fn).astype(np.float32).astype(ELEMENTS[element])
        choices = [0.5, 1, 2, 4] if block == 32 else [0.75, 1, 1.25, 2]
        scales = rng.choice(choices, (shape[0], shape[1] // block))
        return cls(
            pack_nibbles(elements) if element == "e2m1" else elements,
            scales.astype(float8_e8m0fnu).view(np.uint8)
            if block == 32
            else scales.astype(float8_e4m3fn),
            elements.astype(np.float64) * scales.repeat(block, axis=1),
        )

    def scale_chunks(self):
        """The scales in the chunks of 128 rows by 4 that tcgen05.cp moves."""
        rows, columns = self.scales.shape
        chunks = self.scales.reshape(rows // 128, 4, 32, columns // 4, 4).transpose(0, 3, 2, 1, 4)
        return chunks.reshape(1, rows // 128, columns // 4, 2, 256).copy()


def family(device):
    return "wgmma" if device.chip == "sm_90a" else "tcgen05"


def assert_modes(device, *modes):
    """Checks that the simulator met these descriptor modes. A GPU does not tell."""
    if isinstance(device, driver.Simulator):
        met = {name.removeprefix("mode:") for name in device.counters if name.startswith("mode:")}
        assert set(modes) <= met

"""Finds the line that `fast_softmax` puts in place of 2^x, for each kind of block scale.

It weighs the error of the normalized weights, and the bias of their sum, on Gaussian logits.
"""

from collections.abc import Callable
from itertools import product

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
BLOCKS = {"nvfp4": 16, "mxfp4": 32}
# The standard deviation of the logits, and how much each case counts.
SPREADS = {1: 1.0, 2: 0.5, 4: 0.25}
LOGITS = np.random.default_rng(0).standard_normal((96, 2048))


def measure(format: str, spread: float, exp2: Callable[[Array], Array]) -> tuple[float, float]:
    """The relative error of the weights, and the mean error of the LSE."""
    exponents = (LOGITS * spread / np.log(2)).reshape(len(LOGITS), -1, BLOCKS[format])
    levels = exponents.max(axis=-1, keepdims=True) - np.log2(6)
    if format == "mxfp4":
        levels = np.ceil(levels)
    codes = exp2(exponents - levels).clip(0, 6).astype(ml_dtypes.float4_e2m1fn)
    rounded, exact = codes.astype(np.float64) * np.exp2(levels), np.exp2(exponents)
    totals = [x.sum(axis=(1, 2), keepdims=True) for x in (rounded, exact)]
    error = np.linalg.norm(rounded / totals[0] - exact / totals[1])
    return float(error / np.linalg.norm(exact / totals[1])), np.log(totals[0] / totals[1]).mean()


def judge(format: str, slope: float, intercept: float) -> float:
    results = {x: measure(format, x, lambda y: slope * y + intercept) for x in SPREADS}
    return sum(SPREADS[x] * error + abs(bias) / 6 for x, (error, bias) in results.items())


def main() -> None:
    lines = list(product(np.arange(24, 36) / 20, np.arange(24, 42) / 20))
    for format in BLOCKS:
        _, slope, intercept = min((judge(format, *line), *line) for line in lines)
        print(
            f"{format}: {slope} x + {intercept}; 2^x errs by {measure(format, 1, np.exp2)[0]:.3f}"
        )


if __name__ == "__main__":
    main()

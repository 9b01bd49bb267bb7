"""Runs FlashAttention-4's main backward kernel on the simulator, and compares it with NumPy.

NumPy does the work of the kernels before and after it. run_flash_attention_4.py says why.
"""

import math
import re
import struct
import sys

import ml_dtypes
import numpy as np
import numpy.typing as npt

from run_flash_attention_4 import (
    BROKEN_RULES,
    DIM,
    PTX_FOLDER,
    SHARED_BYTES,
    THREADS,
    Array,
    driver,
    make_tensor_map,
    reference,
)

Floats = npt.NDArray[np.float32]

# The package runs on CTA pairs by default.
VARIANTS = ("backward", "backward-pair")
TILE = 128
# docs/verification.md says how.
RULES_BROKEN = (*BROKEN_RULES, "phase-overrun", "exit-in-flight", "mbarrier-lifetime", "race")
# Rounding P, dS and the result to bf16 costs about 2.4e-3.
TOLERANCE = 4e-3


def _shape(x: Array, *, transposed: bool = False) -> bytes:
    batch, tokens, heads, dim = x.shape
    return struct.pack("4i", *((dim, tokens) if transposed else (tokens, dim)), heads, batch)


def _rows(x: Floats) -> driver.Struct:
    """For `[batch, heads, n]`."""
    strides = (stride // x.itemsize for stride in x.strides[1::-1])
    return driver.Struct(x, struct.pack("3i4x2q", *x.shape[::-1], *strides))


def make_launch(
    variant: str, inputs: list[Array], lse: Floats, delta: Floats, dq: Floats, dk: Array, dv: Array
) -> driver.Launch:
    """`inputs` are Q, K, V and dO, in whole tiles. The LSE is to base 2, and `dq` gets sums."""
    ptx = (PTX_FOLDER / f"{variant}.ptx").read_text()
    (name,) = re.findall(r"\.entry (\w+)", ptx)
    q, k, v, dout = inputs
    is_pair = variant.endswith("pair")
    if is_pair:
        shapes = [_shape(x, transposed=t) for x in (q, k) for t in (False, True)]
        of_dout = [_shape(dout, transposed=True), _shape(dout)]
        boxes = [(q, 64), (q, 128), (k, 128), (k, 256), (v, 128), (dout, 128), (dout, 64)]
    else:
        shapes, of_dout = [_shape(q), _shape(k)], [_shape(dout, transposed=True)]
        boxes = [(x, TILE) for x in inputs]
    ctas = 2 if is_pair else 1
    unread_mma_state = [bytes(32 * ctas)] * 3
    arguments = [
        *shapes,
        _shape(v),
        *map(_rows, (lse, delta)),
        *of_dout,
        _rows(dq),
        *map(_shape, (dv, dk)),
        *(make_tensor_map(*box) for box in [*boxes, (dv, TILE), (dk, TILE)]),
        *unread_mma_state,
        np.float32(1 / math.sqrt(DIM)),
        np.float32(math.log2(math.e) / math.sqrt(DIM)),
    ]
    if len(arguments) != ptx.count("\t.param "):
        raise ValueError(f"{PTX_FOLDER / variant}.ptx does not come from the pinned versions")
    batch, keys, heads, _ = k.shape
    grid, cluster = (keys // TILE, heads, batch), (ctas,) if is_pair else None
    return driver.Launch(ptx, name, arguments, grid, (THREADS,), SHARED_BYTES, cluster)


def measure_error(variant: str, batch: int = 2, tokens: int = 512, heads: int = 2) -> float:
    """The largest relative L2 error of a gradient against float64."""
    rng = np.random.default_rng(0)
    inputs = list(rng.standard_normal((4, batch, tokens, heads, DIM)).astype(ml_dtypes.bfloat16))
    q, k, v, dout = (x.astype(np.float64).swapaxes(1, 2) for x in inputs)
    weights = np.exp(q @ k.mT / math.sqrt(DIM))
    total = weights.sum(-1, keepdims=True)
    p = weights / total
    delta = (dout * (p @ v)).sum(-1, keepdims=True)
    ds = p * (dout @ v.mT - delta)

    dq = np.zeros((batch, heads, tokens * DIM), np.float32)
    dk, dv = np.full_like(inputs[1], np.nan), np.full_like(inputs[2], np.nan)
    lse, deltas = (x[..., 0].astype(np.float32, order="C") for x in (np.log2(total), delta))
    simulator = driver.Simulator("sm_100a", allow=",".join(RULES_BROKEN))
    simulator.run(make_launch(variant, inputs, lse, deltas, dq, dk, dv))
    pairs = [
        # The sums of dQ lie in an order of the kernel's own.
        (np.sort(dq), np.sort((ds @ k).reshape(dq.shape))),
        (dk.swapaxes(1, 2), ds.mT @ q / math.sqrt(DIM)),
        (dv.swapaxes(1, 2), p.mT @ dout),
    ]
    return float(np.max([reference.relative_error(*pair) for pair in pairs]))


def main() -> int:
    errors = {variant: measure_error(variant) for variant in VARIANTS}
    for variant, error in errors.items():
        print(f"{variant}: error {error:.1e}, {'matches' if error < TOLERANCE else 'DIFFERS'}")
    return 0 if all(error < TOLERANCE for error in errors.values()) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Runs the PTX of the real FlashAttention-4 on the simulator and compares it with NumPy.

`make flash-attention-4` compiles the kernels and runs this. Their own host code
writes tensor maps in the hardware's private format and loads a cubin through the
CUDA runtime, so it cannot drive the simulator: `make_launch` does its job.
"""

import argparse
import math
import re
import struct
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import numpy.typing as npt

ROOT = Path(__file__).resolve().parent.parent
sys.path += [str(ROOT / "test/foreign"), str(ROOT / "test/python")]

import driver  # noqa: E402
import reference  # noqa: E402

Array = npt.NDArray[np.generic]
Argument = bytes | np.generic | driver.TensorMap

# The package runs dense attention on CTA pairs by default, and causal attention never.
VARIANTS = ("dense", "causal", "pair")
PTX_FOLDER = ROOT / "build/flash-attention-4"
DIM = 128
QUERIES_PER_CTA = 256
THREADS = 512
SHARED_BYTES = 227 * 1024
SWIZZLE_128B = 3

# Batch, queries, keys and heads: whole tiles, then ragged ones with more keys than queries.
SHAPES = ((1, 512, 512, 1), (2, 600, 700, 3))
# So few that a persistent CTA takes several tiles.
SMS = 4
# Rounding P and O to bf16 costs about 2.2e-3 on any implementation.
TOLERANCE = 3e-3
# docs/verification.md says how. Any other hazard fails the run.
BROKEN_RULES = ("setmaxnreg", "tcgen05-wait")


def _divisor(value: int) -> list[Argument]:
    """Two shifts and a multiplier that divide by `value` (Granlund and Montgomery), and itself."""
    bits = (value - 1).bit_length()
    multiplier = 2**32 * (2**bits - value) // value + 1
    shifts = np.uint8(min(bits, 1)), np.uint8(max(bits - 1, 0))
    return [*shifts, np.uint32(multiplier), np.uint32(value)]


def _persistent_schedule(blocks: int, heads: int, batch: int) -> list[Argument]:
    unread = [bytes(12)] * 2
    return [*unread, np.uint32(blocks * heads * batch), *_divisor(blocks), *_divisor(heads)]


def _longest_first_schedule(blocks: int, heads: int, batch: int, keys: int) -> list[Argument]:
    """Heads run in groups whose keys and values fit in 50 MiB of L2."""
    fitting_heads = max(50 * 2**20 // (keys * 2 * DIM * 2), 1)
    group = 1 << (fitting_heads.bit_length() - 1)
    whole_groups, last_group = divmod(heads * batch, group)
    unread = [bytes(12)] * 4
    return [
        *map(np.uint32, (blocks * heads * batch, blocks, group)),
        *unread,
        np.uint32(whole_groups),
        *_divisor(group * blocks),
        *_divisor(group),
        *_divisor(max(last_group, 1)),
        *_divisor(heads),
    ]


def make_tensor_map(tensor: Array, rows: int) -> driver.TensorMap:
    box = (1, 1, rows, 64)
    return driver.TensorMap(tensor.swapaxes(1, 2), box, driver.ElementType.BF16, SWIZZLE_128B)


def make_launch(
    variant: str, q: Array, k: Array, v: Array, out: Array, sms: int, folder: Path = PTX_FOLDER
) -> driver.Launch:
    """The launch on `sms` SMs for bf16 arrays of shape [batch, tokens, heads, 128]."""
    ptx = (folder / f"{variant}.ptx").read_text()
    (name,) = re.findall(r"\.entry (\w+)", ptx)
    batch, queries, heads, _ = q.shape
    keys = k.shape[1]
    ctas = 2 if variant == "pair" else 1
    blocks = math.ceil(queries / (QUERIES_PER_CTA * ctas))
    clusters = blocks * heads * batch
    if variant == "causal":
        schedule = _longest_first_schedule(blocks, heads, batch, keys)
    else:
        schedule = _persistent_schedule(blocks, heads, batch)
        clusters = min(clusters, sms // ctas)

    shapes = (queries, DIM), (keys, DIM), (DIM, keys), (queries, DIM)
    unread_mma_state = [bytes(32 * ctas)] * 2
    arguments = [
        *(struct.pack("4i", *shape, heads, batch) for shape in shapes),
        make_tensor_map(q, 128),
        make_tensor_map(k, 128 // ctas),
        make_tensor_map(v, 128),
        make_tensor_map(out, 128),
        np.float32(math.log2(math.e) / math.sqrt(DIM)),
        *unread_mma_state,
        *schedule,
    ]
    if len(arguments) != ptx.count("\t.param "):
        raise ValueError(f"{folder / variant}.ptx does not come from the pinned versions")
    cluster = (ctas,) if ctas > 1 else None
    return driver.Launch(
        ptx, name, arguments, (clusters * ctas,), (THREADS,), SHARED_BYTES, cluster
    )


def measure_error(variant: str, shape: tuple[int, int, int, int], seed: int) -> float:
    """The relative L2 error against float64."""
    batch, queries, keys, heads = shape
    rng = np.random.default_rng(seed)
    q, k, v = (rng.standard_normal((batch, n, heads, DIM)) for n in (queries, keys, keys))
    # The kernel walks the keys backwards. Larger first keys make it rescale its output.
    k[:, :128] *= 4
    q, k, v = (x.astype(ml_dtypes.bfloat16) for x in (q, k, v))
    out = np.full_like(q, np.nan)
    simulator = driver.Simulator("sm_100a", seed=seed, sms=SMS, allow=",".join(BROKEN_RULES))
    simulator.run(make_launch(variant, q, k, v, out, SMS))
    expected, _ = reference.attention(q, k, v, causal=variant == "causal")
    return float(reference.relative_error(out, expected))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("--seeds", type=int, default=3, help="how many interleavings to try")
    arguments = parser.parse_args()
    passed = True
    for variant in arguments.variants:
        for shape in SHAPES:
            error = np.max([measure_error(variant, shape, seed) for seed in range(arguments.seeds)])
            matches = error < TOLERANCE
            passed &= matches
            case = "batch {}, {} queries, {} keys, {} heads".format(*shape)
            print(f"{variant:6} {case}: error {error:.1e}, {'matches' if matches else 'DIFFERS'}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())

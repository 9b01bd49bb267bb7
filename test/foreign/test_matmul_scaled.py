"""Block-scaled matrix products in Triton: MXFP8, MXFP4 and NVFP4."""

import numpy as np
import pytest
import triton
import triton.language as tl

from harness import Descriptor, run
from matrices import Scaled, assert_modes, product

pytestmark = pytest.mark.chips("sm_100a")


def modes_of(kind, a_type, b_type, block):
    return [
        f"tcgen05 kind::{kind} {a_type} x {b_type} to f32 M=128",
        f"tcgen05 scales {'ue8m0' if block == 32 else 'ue4m3'} per {block}",
    ]


@triton.jit
def load_rows(base, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return tl.load(base + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS))


@triton.jit
def scaled_product(
    a,
    a_scales,
    b,
    b_scales,
    c,
    N: tl.constexpr,
    K: tl.constexpr,
    BLOCK: tl.constexpr,
    A_TYPE: tl.constexpr,
    B_TYPE: tl.constexpr,
):
    total = tl.dot_scaled(
        load_rows(a, 128, K // 2 if A_TYPE == "e2m1" else K),
        load_rows(a_scales, 128, K // BLOCK),
        A_TYPE,
        load_rows(b, N, K // 2 if B_TYPE == "e2m1" else K).T,
        load_rows(b_scales, N, K // BLOCK),
        B_TYPE,
    )
    tl.store(c + tl.arange(0, 128)[:, None] * N + tl.arange(0, N), total)


@pytest.mark.parametrize(
    ("kind", "a_type", "b_type", "block", "columns"),
    [
        ("mxf8f6f4", "e4m3", "e5m2", 32, 128),
        ("mxf8f6f4", "e4m3", "e2m1", 32, 64),
        ("mxf4", "e2m1", "e2m1", 32, 128),
        ("mxf4nvf4", "e2m1", "e2m1", 16, 32),
    ],
)
def test_scales_through_registers(device, rng, kind, a_type, b_type, block, columns):
    a = Scaled.random(rng, (128, 128), a_type, block)
    b = Scaled.random(rng, (columns, 128), b_type, block)
    c = np.zeros((128, columns), np.float32)
    arrays = a.elements, a.scales, b.elements, b.scales, c
    constants = {"N": columns, "K": 128, "BLOCK": block, "A_TYPE": a_type, "B_TYPE": b_type}
    launch = run(device, scaled_product, (1,), *arrays, **constants)
    np.testing.assert_array_equal(c, product(a.values, b.values.T))
    assert "tcgen05.st" in launch.ptx
    assert "tcgen05.cp" not in launch.ptx
    assert_modes(device, *modes_of(kind, a_type, b_type, block))


@pytest.mark.parametrize("swizzle", [32, 128])
def test_fp4_rows_of_other_widths(device, rng, swizzle):
    depth = 2 * swizzle
    a, b = (Scaled.random(rng, (128, depth), "e2m1", 16) for _ in range(2))
    c = np.zeros((128, 128), np.float32)
    arrays = a.elements, a.scales, b.elements, b.scales, c
    run(
        device,
        scaled_product,
        (1,),
        *arrays,
        N=128,
        K=depth,
        BLOCK=16,
        A_TYPE="e2m1",
        B_TYPE="e2m1",
    )
    np.testing.assert_array_equal(c, product(a.values, b.values.T))
    assert_modes(device, *(f"tcgen05 {x} shared 4-bit K-major swizzle {swizzle}" for x in "AB"))


@triton.jit
def load_scales(chunks, step):
    ROW_CHUNKS: tl.constexpr = chunks.block_shape[1]
    K_CHUNKS: tl.constexpr = chunks.block_shape[2]
    tile = chunks.load([0, 0, step * K_CHUNKS, 0, 0]).reshape(ROW_CHUNKS, K_CHUNKS, 32, 4, 4)
    return tile.trans(0, 3, 2, 1, 4).reshape(128 * ROW_CHUNKS, 4 * K_CHUNKS)


@triton.jit
def scaled_matmul(a, a_scales, b, b_scales, c, steps, A_TYPE: tl.constexpr, B_TYPE: tl.constexpr):
    total = tl.full(c.block_shape, 0, tl.float32)
    for step in range(steps):
        left, right = a.load([0, step * a.block_shape[1]]), b.load([0, step * b.block_shape[1]])
        left_scales, right_scales = load_scales(a_scales, step), load_scales(b_scales, step)
        total = tl.dot_scaled(left, left_scales, A_TYPE, right.T, right_scales, B_TYPE, total)
    c.store([0, 0], total)


@pytest.mark.parametrize(
    ("kind", "a_type", "b_type", "block", "columns"),
    [
        ("mxf8f6f4", "e4m3", "e4m3", 32, 128),
        ("mxf8f6f4", "e5m2", "e2m1", 32, 128),
        ("mxf4", "e2m1", "e2m1", 32, 256),
        ("mxf4nvf4", "e2m1", "e2m1", 16, 128),
    ],
)
@pytest.mark.breaks("proxy-fence")
def test_scales_through_tma_and_copies(device, rng, kind, a_type, b_type, block, columns):
    steps, step = 4, 128
    a = Scaled.random(rng, (128, steps * step), a_type, block)
    b = Scaled.random(rng, (columns, steps * step), b_type, block)
    c = np.zeros((128, columns), np.float32)
    tiles = []
    for operand in a, b:
        rows, width = operand.elements.shape
        tiles.append(Descriptor(operand.elements, (rows, width // steps)))
        chunks = (1, rows // 128, step // block // 4, 2, 256)
        tiles.append(Descriptor(operand.scale_chunks(), chunks))
    tiles.append(Descriptor(c, c.shape))
    launch = run(device, scaled_matmul, (1,), *tiles, steps, A_TYPE=a_type, B_TYPE=b_type)
    np.testing.assert_array_equal(c, product(a.values, b.values.T))
    assert "tcgen05.cp.cta_group::1.warpx4.32x128b" in launch.ptx
    assert_modes(device, *modes_of(kind, a_type, b_type, block))

"""Matrix products in Triton, which picks the instructions and layouts itself."""

import re

import numpy as np
import pytest
import triton
import triton.language as tl
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2

import driver
from harness import Descriptor, run
from matrices import assert_modes, exact_operand, family, product

TYPES = {
    "f16": np.float16,
    "bf16": bfloat16,
    "tf32": np.float32,
    "e4m3": float8_e4m3fn,
    "e5m2": float8_e5m2,
    "f32": np.float32,
}


@triton.jit
def offsets(ROWS: tl.constexpr, COLUMNS: tl.constexpr, row_stride, column_stride):
    return tl.arange(0, ROWS)[:, None] * row_stride + tl.arange(0, COLUMNS) * column_stride


@triton.jit
def matmul(
    a,
    b,
    c,
    depth,
    M: tl.constexpr,
    N: tl.constexpr,
    STEP: tl.constexpr,
    A_STRIDES: tl.constexpr,
    B_STRIDES: tl.constexpr,
):
    a += offsets(M, STEP, A_STRIDES[0], A_STRIDES[1])
    b += offsets(STEP, N, B_STRIDES[0], B_STRIDES[1])
    total = tl.zeros((M, N), c.dtype.element_ty)
    for k in range(0, depth, STEP):
        left, right = tl.load(a + k * A_STRIDES[1]), tl.load(b + k * B_STRIDES[0])
        total = tl.dot(left, right, total, out_dtype=total.dtype)
    tl.store(c + offsets(M, N, N, 1), total)


def check_matmul(device, a, b, step, result_type=np.float32, **options):
    (m, depth), n = a.shape, b.shape[1]
    c = np.zeros((m, n), result_type)
    strides = {
        name: tuple(stride // x.itemsize for stride in x.strides)
        for name, x in [("A_STRIDES", a), ("B_STRIDES", b)]
    }
    launch = run(device, matmul, (1,), a, b, c, depth, M=m, N=n, STEP=step, **strides, **options)
    np.testing.assert_array_equal(c, product(a, b))
    return launch


@pytest.mark.parametrize(
    ("kind", "a_type", "b_type", "d_type", "rows"),
    [
        ("f16", "f16", "f16", "f32", 128),
        ("f16", "bf16", "bf16", "f32", 64),
        ("f16", "f16", "f16", "f16", 128),
        ("tf32", "tf32", "tf32", "f32", 128),
        ("f8f6f4", "e4m3", "e4m3", "f32", 128),
        ("f8f6f4", "e5m2", "e4m3", "f32", 64),
    ],
)
@pytest.mark.breaks("proxy-fence")
def test_pipelined_product(device, rng, kind, a_type, b_type, d_type, rows):
    a = exact_operand(rng, (rows, 160), TYPES[a_type])
    b = exact_operand(rng, (160, 32), TYPES[b_type], order="F")
    launch = check_matmul(device, a, b, 32, TYPES[d_type], num_stages=3)
    if family(device) == "wgmma":
        assert f".{d_type}.{a_type}.{b_type} " in launch.ptx
    else:
        assert_modes(device, f"tcgen05 kind::{kind} {a_type} x {b_type} to {d_type} M={rows}")


@pytest.mark.breaks("proxy-fence")
def test_transposed_halves(device, rng):
    a = exact_operand(rng, (128, 64), bfloat16, order="F")
    check_matmul(device, a, exact_operand(rng, (64, 128), bfloat16), 32)
    assert_modes(
        device, *(f"{family(device)} {x} shared 16-bit MN-major swizzle 128" for x in "AB")
    )


@pytest.mark.chips("sm_100a")
@pytest.mark.parametrize("columns", [32, 64])
@pytest.mark.breaks("proxy-fence")
def test_transposed_bytes(device, rng, columns):
    a = exact_operand(rng, (128, 128), float8_e4m3fn, order="F")
    check_matmul(device, a, exact_operand(rng, (128, columns), float8_e4m3fn), 64)
    assert_modes(
        device,
        "tcgen05 A shared 8-bit MN-major swizzle 128",
        f"tcgen05 B shared 8-bit MN-major swizzle {columns}",
    )


@pytest.mark.parametrize(
    ("element", "result", "instruction"),
    [
        ("f16", "f16", "m16n8k16.row.col.f16.f16.f16.f16"),
        ("bf16", "f32", "m16n8k16.row.col.f32.bf16.bf16.f32"),
        ("tf32", "f32", "m16n8k8.row.col.f32.tf32.tf32.f32"),
    ],
)
def test_few_rows_use_the_warp_mma(device, rng, element, result, instruction):
    a, b = (exact_operand(rng, shape, TYPES[element]) for shape in [(32, 64), (64, 32)])
    launch = check_matmul(device, a, b, 32, TYPES[result], num_stages=1)
    assert f"mma.sync.aligned.{instruction}" in launch.ptx
    assert "ldmatrix" in launch.ptx


@triton.jit
def matmul_with_tma(a, b, c, depth):
    row, column = tl.program_id(0) * c.block_shape[0], tl.program_id(1) * c.block_shape[1]
    total = tl.full(c.block_shape, 0, tl.float32)
    for k in range(0, depth, a.block_shape[1]):
        total = tl.dot(a.load([row, k]), b.load([column, k]).T, total)
    c.store([row, column], total)


@pytest.mark.parametrize(("element", "bits"), [("bf16", 16), ("e4m3", 8)])
@pytest.mark.breaks("proxy-fence", chip="sm_100a")
def test_tma_operands_with_ragged_edges(device, rng, element, bits):
    a, b = (exact_operand(rng, (rows, 272), TYPES[element]) for rows in (150, 40))
    c = np.zeros((150, 40), np.float32)
    tiles = Descriptor(a, (128, 64)), Descriptor(b, (32, 64)), Descriptor(c, (128, 32))
    launch = run(device, matmul_with_tma, (2, 2), *tiles, 272)
    np.testing.assert_array_equal(c, product(a, b.T))
    assert "cp.async.bulk.tensor.2d" in launch.ptx
    assert_modes(device, f"{family(device)} A shared {bits}-bit K-major swizzle {8 * bits}")


class FencesBeforeBarriers(driver.Simulator):
    def run(self, launch):
        launch.ptx = re.sub(r"bar\.sync", r"fence.proxy.async; \g<0>", launch.ptx)
        super().run(launch)


@pytest.mark.parametrize("chip", ["sm_100a", "sm_90a"])
def test_a_proxy_fence_is_all_that_these_kernels_lack(chip, rng):
    a, b = (exact_operand(rng, (rows, 192), bfloat16) for rows in (128, 32))
    c = np.zeros((128, 32), np.float32)
    device = FencesBeforeBarriers(chip)
    check_matmul(device, a, b.T, 32, num_stages=3)
    tiles = Descriptor(a, (128, 64)), Descriptor(b, (32, 64)), Descriptor(c, (128, 32))
    run(device, matmul_with_tma, (1, 1), *tiles, 192)
    assert device.broken_rules() <= driver.HARMLESS_RULES


@triton.jit
def chain(a, b, c, d, M: tl.constexpr, N: tl.constexpr):
    tall, square = offsets(M, N, N, 1), offsets(N, N, 1, N)
    first = tl.dot(tl.load(a + tall), tl.load(b + square))
    clipped = tl.minimum(tl.maximum(first, -1.0), 2.0).to(a.dtype.element_ty)
    tl.store(d + tall, tl.dot(clipped, tl.load(c + square)))


@pytest.mark.parametrize(
    ("element", "bits", "rows"),
    [("bf16", 16, 128), ("f16", 16, 64), ("tf32", 32, 128)],
)
def test_a_product_feeds_the_next_without_shared_memory(device, rng, element, bits, rows):
    a = exact_operand(rng, (rows, 32), TYPES[element])
    b, c = (exact_operand(rng, (32, 32), TYPES[element], order="F") for _ in range(2))
    d = np.zeros((rows, 32), np.float32)
    run(device, chain, (1,), a, b, c, d, M=rows, N=32)
    np.testing.assert_array_equal(d, product(product(a, b).clip(-1, 2), c))
    place = "wgmma A registers" if family(device) == "wgmma" else "tcgen05 A tensor memory"
    assert_modes(device, f"{place} {bits}-bit")

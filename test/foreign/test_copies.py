"""Kernels that move tiles: TMA, cp.async and transposes."""

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.ampere import async_copy
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma

from harness import Descriptor, run


@triton.jit
def double_tiles(source, target, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    corner = [tl.program_id(0) * ROWS, tl.program_id(1) * COLUMNS]
    target.store(corner, source.load(corner) * 2)


@pytest.mark.parametrize("columns", [8, 16, 32, 128])
def test_tma_clips_tiles_under_every_swizzle(device, rng, columns):
    x = rng.standard_normal((40, 136)).astype(np.float16)
    padded = np.zeros((48, 256), np.float16)
    source, target = (Descriptor(array, (16, columns)) for array in (x, padded[:40, :136]))
    grid = (3, triton.cdiv(136, columns))
    run(device, double_tiles, grid, source, target, ROWS=16, COLUMNS=columns)
    np.testing.assert_array_equal(padded, np.pad(2 * x, [(0, 8), (0, 120)]))


@gluon.jit
def copy_box(source, target, row, column):
    tile = gl.allocate_shared_memory(source.dtype, source.block_type.shape, source.layout)
    loaded = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(loaded, count=1)
    mbarrier.expect(loaded, source.block_type.nbytes)
    tma.async_copy_global_to_shared(source, [row, column], loaded, tile)
    mbarrier.wait(loaded, phase=0)
    mbarrier.invalidate(loaded)
    tma.async_copy_shared_to_global(target, [0, 0], tile)
    tma.store_wait(0)


@pytest.mark.parametrize("fill", [0, np.nan])
def test_tma_fills_what_is_out_of_range(device, rng, fill):
    x = rng.standard_normal((10, 16), np.float32)
    out = np.ones((16, 32), np.float32)
    layout = gl.NVMMASharedLayout(128, element_bitwidth=32, rank=2)
    source = Descriptor(x, out.shape, layout, fill_with_nan=np.isnan(fill))
    run(device, copy_box, (1,), source, Descriptor(out, out.shape, layout), -3, -4)
    np.testing.assert_array_equal(out, np.pad(x, [(3, 3), (4, 12)], constant_values=fill))


@triton.jit
def reduce_tiles(source, target, OPERATION: tl.constexpr):
    tile = source.load([tl.program_id(0) * source.block_shape[0], 0])
    if OPERATION == "add":
        target.atomic_add([0, 0], tile)
    elif OPERATION == "maximum":
        target.atomic_max([0, 0], tile)
    else:
        target.atomic_xor([0, 0], tile)


@pytest.mark.parametrize(
    ("operation", "dtype"),
    [
        ("add", np.float32),
        ("add", ml_dtypes.bfloat16),
        ("maximum", np.int32),
        ("bitwise_xor", np.uint32),
    ],
)
def test_tma_reduces(device, rng, operation, dtype):
    x = rng.integers(-20, 20, (5, 8, 32)).astype(dtype)
    out = x[0].copy()
    tiles = Descriptor(x[1:].reshape(-1, 32), (8, 32)), Descriptor(out, (8, 32))
    run(device, reduce_tiles, (4,), *tiles, OPERATION=operation)
    np.testing.assert_array_equal(out, getattr(np, operation).reduce(x))


@triton.jit
def store_and_add(source, stored, summed):
    corner = [0] * (len(source.block_shape) - 1) + [tl.program_id(0) * source.block_shape[-1]]
    tile = source.load(corner)
    stored.store(corner, tile)
    summed.atomic_add(corner, tile)


@pytest.mark.parametrize("rank", [3, 4, 5])
def test_tma_of_more_axes(device, rng, rank):
    shape, box = (2, 3, 4, 7, 64)[-rank:], (2, 4, 4, 8, 32)[-rank:]
    x, start = rng.integers(-20, 20, (2, *shape)).astype(np.float32)
    stored, summed = np.zeros_like(x), start.copy()
    run(device, store_and_add, (2,), *(Descriptor(array, box) for array in (x, stored, summed)))
    np.testing.assert_array_equal(stored, x)
    np.testing.assert_array_equal(summed, start + x)


@triton.jit
def negate_through_own_descriptors(X, Out, rows, columns):
    source = tl.make_tensor_descriptor(X, [rows, columns], [columns, 1], [16, 32])
    target = tl.make_tensor_descriptor(Out, [rows, columns], [columns, 1], [16, 32])
    corner = [tl.program_id(0) * 16, tl.program_id(1) * 32]
    target.store(corner, -source.load(corner))


def test_tensor_maps_made_by_the_kernel(device, rng):
    x = rng.standard_normal((24, 40), np.float32)
    out = np.zeros_like(x)
    run(device, negate_through_own_descriptors, (2, 2), x, out, *x.shape)
    np.testing.assert_array_equal(out, -x)


@triton.jit
def sum_rows_in_stages(X, Out, rows, COLUMNS: tl.constexpr):
    lines, columns = tl.arange(0, 8)[:, None], tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros([8, COLUMNS], tl.int32)
    for first in tl.range(0, rows, 8, num_stages=4):
        total += tl.load(X + (first + lines) * COLUMNS + columns, first + lines < rows, 0)
    tl.store(Out + columns, tl.sum(total, 0, keep_dims=True))


@pytest.mark.parametrize("columns", [16, 128])
def test_cp_async_pipeline(device, rng, columns):
    x = rng.integers(-1000, 1000, (77, columns), np.int32)
    out = np.zeros(columns, np.int32)
    launch = run(device, sum_rows_in_stages, (1,), x, out, len(x), COLUMNS=columns)
    assert "cp.async.wait_group" in launch.ptx
    np.testing.assert_array_equal(out, x.sum(0))


@gluon.jit
def copy_until_mbarrier(X, Out, SIZE: gl.constexpr, IS_EXTRA: gl.constexpr):
    wide: gl.constexpr = gl.BlockedLayout([4], [32], [4], [0])
    narrow: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    staged = gl.allocate_shared_memory(gl.float32, [SIZE], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    copied = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(copied, count=1 if IS_EXTRA else 128)
    gl.thread_barrier()
    async_copy.async_copy_global_to_shared(staged, X + gl.arange(0, SIZE, wide))
    async_copy.mbarrier_arrive(copied, increment_count=IS_EXTRA)
    if IS_EXTRA:
        gl.thread_barrier()
        mbarrier.arrive(copied)
    mbarrier.wait(copied, phase=0)
    gl.store(Out + gl.arange(0, SIZE, narrow), staged.load(narrow))


@pytest.mark.parametrize("is_extra", [False, True])
def test_cp_async_arrives_on_an_mbarrier(device, rng, is_extra):
    x = rng.standard_normal(512, np.float32)
    out = np.zeros_like(x)
    run(device, copy_until_mbarrier, (1,), x, out, SIZE=x.size, IS_EXTRA=is_extra)
    np.testing.assert_array_equal(out, x)


@triton.jit
def transpose(X, Out, SIZE: tl.constexpr):
    offsets = tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)[None, :]
    tl.store(Out + offsets, tl.load(X + offsets).T)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint64])
def test_transpose(device, rng, dtype):
    x = rng.integers(np.iinfo(dtype).max, size=(64, 64), dtype=dtype)
    out = np.zeros_like(x)
    run(device, transpose, (1,), x, out, SIZE=64)
    np.testing.assert_array_equal(out, x.T)

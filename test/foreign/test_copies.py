"""Kernels that move tiles: TMA, cp.async and transposes."""

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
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

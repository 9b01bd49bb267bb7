"""Kernels whose warps have roles and meet at mbarriers."""

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared, mbarrier, tma

from harness import Descriptor, run


@triton.jit
def multiply_with_specialized_warps(A, B, C, depth):
    # On Hopper Triton halves the tiles. It cannot do that to a descriptor from the host, and for
    # a store through pointers it adds the second half's offset twice.
    a = tl.make_tensor_descriptor(A, [tl.num_programs(0) * 128, depth], [depth, 1], [128, 64])
    b = tl.make_tensor_descriptor(B, [64, depth], [depth, 1], [64, 64])
    c = tl.make_tensor_descriptor(C, [tl.num_programs(0) * 128, 64], [64, 1], [128, 64])
    first_row = tl.program_id(0) * 128
    product = tl.zeros([128, 64], tl.float32)
    for k in tl.range(0, depth, 64, warp_specialize=True):
        product = tl.dot(a.load([first_row, k]), b.load([0, k]).T, product)
    c.store([first_row, 0], product)


@pytest.mark.breaks("mbarrier-lifetime", "proxy-fence")
@pytest.mark.breaks("setmaxnreg", chip="sm_100a")
def test_automatic_specialization(device, rng):
    a, b = (rng.integers(-4, 5, (rows, 448)).astype(np.float16) for rows in (256, 64))
    c = np.zeros((256, 64), np.float32)
    launch = run(device, multiply_with_specialized_warps, (2,), a, b, c, 448)
    assert "setmaxnreg" in launch.ptx
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.T)


DEPTH = gl.constexpr(2)


@gluon.jit
def make_ring(descriptor):
    """Slots for tiles, and the barriers that say when each is full and empty."""
    rows: gl.constexpr = descriptor.block_shape[0]
    columns: gl.constexpr = descriptor.block_shape[1]
    slots = gl.allocate_shared_memory(descriptor.dtype, [DEPTH, rows, columns], descriptor.layout)
    full = gl.allocate_shared_memory(gl.int64, [DEPTH, 1], mbarrier.MBarrierLayout())
    empty = gl.allocate_shared_memory(gl.int64, [DEPTH, 1], mbarrier.MBarrierLayout())
    for slot in gl.static_range(DEPTH):
        mbarrier.init(full.index(slot), count=1)
        mbarrier.init(empty.index(slot), count=1)
    return slots, full, empty


@gluon.jit
def acquire_empty(ring, step):
    slots, full, empty = ring
    mbarrier.wait(empty.index(step % DEPTH), (step // DEPTH + 1) % 2)
    return slots.index(step % DEPTH), full.index(step % DEPTH)


@gluon.jit
def acquire_full(ring, step):
    slots, full, empty = ring
    mbarrier.wait(full.index(step % DEPTH), step // DEPTH % 2)
    return slots.index(step % DEPTH), empty.index(step % DEPTH)


@gluon.jit
def load_tiles(source, inputs, steps):
    for step in range(steps):
        slot, full = acquire_empty(inputs, step)
        mbarrier.expect(full, source.block_type.nbytes)
        tma.async_copy_global_to_shared(source, [step * slot.shape[0], 0], full, slot)


@gluon.jit
def accumulate_tiles(inputs, outputs, steps):
    layout: gl.constexpr = gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0])
    total = gl.zeros([32, 32], gl.int32, layout)
    for step in range(steps):
        loaded, empty = acquire_full(inputs, step)
        total += loaded.load(layout)
        result, full = acquire_empty(outputs, step)
        result.store(total)
        fence_async_shared()
        gl.thread_barrier()
        mbarrier.arrive(empty)
        mbarrier.arrive(full)


@gluon.jit
def store_tiles(target, outputs, steps):
    for step in range(steps):
        slot, empty = acquire_full(outputs, step)
        tma.async_copy_shared_to_global(target, [step * slot.shape[0], 0], slot)
        tma.store_wait(0)
        mbarrier.arrive(empty)


@gluon.jit
def sum_tiles_in_three_roles(source, target, steps):
    inputs, outputs = make_ring(source), make_ring(target)
    gl.warp_specialize(
        [
            (accumulate_tiles, (inputs, outputs, steps)),
            (load_tiles, (source, inputs, steps)),
            (store_tiles, (target, outputs, steps)),
        ],
        worker_num_warps=[1, 1],
        worker_num_regs=[24, 24],
    )


@pytest.mark.breaks("setmaxnreg")
def test_producer_consumer_rings(device, rng):
    x = rng.integers(-1000, 1000, (7, 32, 32), np.int32)
    out = np.zeros_like(x)
    layout = gl.NVMMASharedLayout(128, element_bitwidth=32, rank=2)
    tiles = (Descriptor(array.reshape(-1, 32), (32, 32), layout) for array in (x, out))
    run(device, sum_tiles_in_three_roles, (1,), *tiles, len(x), maxnreg=128)
    np.testing.assert_array_equal(out, x.cumsum(0))

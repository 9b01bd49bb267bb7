"""Kernels in Mosaic GPU, which fences tensor memory and signals across CTAs as Triton does not."""

import dataclasses

import jax.experimental.mosaic.gpu as mgpu
import numpy as np
import pytest
from jax.experimental.mosaic.gpu import tcgen05
from jaxlib.mlir.dialects import arith, gpu
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e8m0fnu

import driver
from matrices import Scaled, assert_modes, exact_operand, product
from mosaic import building, run, shaped

pytestmark = pytest.mark.chips("sm_100a")

X = gpu.Dimension.x


@pytest.fixture(autouse=True)
def _building():
    with building():
        yield


def tiles(rows, columns, dtype, swizzle):
    """The buffer for a matrix in tiles of 8 rows of one swizzle, and the copy's keywords."""
    tile = 8, swizzle // np.dtype(dtype).itemsize
    buffer = shaped(mgpu.tile_shape((rows, columns), tile), dtype)
    return buffer, {"swizzle": swizzle, "gmem_transform": mgpu.TileTransform(tile)}


def transposed(tiled):
    return mgpu.memref_transpose(tiled, (1, 0, 3, 2))


def own_lanes(matrix):
    """Mosaic GPU gives every warp the address of lane 0, where the ISA asks for the warp's own."""
    warp = mgpu.warp_idx()
    quarter = arith.remui(warp, mgpu.c(4, warp.type))
    offset = arith.muli(quarter, mgpu.c(32 << 16, warp.type))
    return dataclasses.replace(matrix, address=arith.addi(matrix.address, offset))


def when_equal(value, number):
    return mgpu.when(arith.cmpi(arith.CmpIPredicate.eq, value, mgpu.c(number, value.type)))


def write_out(matrix, target):
    own_lanes(matrix).load().store_untiled(target, optimized=False)
    tcgen05.wait_load_tmem()


def test_tensor_memory_changes_hands_behind_fences(device, rng):
    a, b = (exact_operand(rng, (128, 64), bfloat16) for _ in range(2))
    start = exact_operand(rng, (128, 128), np.float32)
    c = np.zeros_like(start)
    buffer, tiling = tiles(128, 64, bfloat16, 128)

    def body(context, a, b, start, c, left, right, loaded, stored, done, read, total):
        with when_equal(mgpu.warpgroup_idx(), 0):
            first = mgpu.FragmentedArray.load_untiled(start, layout=tcgen05.LAYOUT, optimized=False)
            own_lanes(total).store(first)
            tcgen05.commit_tmem()
            stored.arrive(orders_tensor_core=True)
            done.wait(orders_tensor_core=True)
            write_out(total, c)
            read.arrive(orders_tensor_core=True)
        with when_equal(mgpu.warpgroup_idx(), 1):
            context.async_copy(src_ref=a, dst_ref=left, barrier=loaded, **tiling)
            context.async_copy(src_ref=b, dst_ref=right, barrier=loaded, **tiling)
            loaded.wait()
            stored.wait(orders_tensor_core=True)
            with mgpu.single_thread(scope=mgpu.ThreadSubset.WARPGROUP):
                tcgen05.mma(total, left, transposed(right))
                tcgen05.commit_arrive(done)

    barriers = mgpu.Barrier(2), mgpu.Barrier(128), mgpu.Barrier(1), mgpu.Barrier(128)
    scratch = [buffer, buffer, *barriers, mgpu.TMEM(c.shape, np.float32)]
    launch = run(device, body, [a, b, start, c], scratch, threads=256)
    np.testing.assert_array_equal(c, start + product(a, b.T))
    assert "tcgen05.fence::before_thread_sync" in launch.ptx
    assert "tcgen05.fence::after_thread_sync" in launch.ptx
    if isinstance(device, driver.Simulator):
        assert "tcgen05-fence" not in device.broken_rules()


@pytest.mark.parametrize(
    ("dtype", "mode"),
    [(bfloat16, "kind::f16 bf16 x bf16"), (float8_e4m3fn, "kind::f8f6f4 e4m3 x e4m3")],
)
def test_a_pair_of_ctas_meets_and_multiplies(device, rng, dtype, mode):
    a, b = (exact_operand(rng, (rows, 256), dtype) for rows in (256, 128))
    c = np.zeros((256, 128), np.float32)
    (a_buffer, tiling), (b_buffer, _) = (tiles(rows, 256, dtype, 128) for rows in (128, 64))

    def body(context, a, b, c, left, right, loaded, done, both, total):
        rank = gpu.cluster_block_id(X)

        def half(rows):
            return mgpu.ds(arith.muli(rank, mgpu.c(rows, rank.type)), rows)

        context.async_copy(src_ref=a, gmem_slice=half(128), dst_ref=left, barrier=loaded, **tiling)
        context.async_copy(src_ref=b, gmem_slice=half(64), dst_ref=right, barrier=loaded, **tiling)
        loaded.wait()
        both.arrive()
        both.wait(orders_tensor_core=True)
        with when_equal(rank, 0), mgpu.single_thread():
            tcgen05.mma(total, left, transposed(right), accumulate=False, collective=True)
            tcgen05.commit_arrive(done, collective=True, ctx=context)
        done.wait(orders_tensor_core=True)
        write_out(total, mgpu.memref_slice(c, half(128)))

    barriers = mgpu.Barrier(2), mgpu.Barrier(1), mgpu.ClusterBarrier([X])
    scratch = [a_buffer, b_buffer, *barriers, mgpu.TMEM((128, 128), np.float32, collective=True)]
    run(device, body, [a, b, c], scratch, ctas=2)
    np.testing.assert_array_equal(c, product(a, b.T))
    assert_modes(device, f"tcgen05 {mode} to f32 M=256 in a pair")


def test_a_load_is_multicast(device, rng):
    x = exact_operand(rng, (32, 128), bfloat16)
    out = np.zeros((2, *x.shape), bfloat16)
    buffer, tiling = tiles(*x.shape, bfloat16, 128)

    def body(context, x, out, tile, loaded):
        context.async_copy(src_ref=x, dst_ref=tile, barrier=loaded, collective=X, **tiling)
        loaded.wait()
        context.async_copy(src_ref=tile, dst_ref=out, gmem_slice=gpu.cluster_block_id(X), **tiling)
        context.await_async_copy(0)

    launch = run(device, body, [x, out], [buffer, mgpu.Barrier(1)], ctas=2)
    np.testing.assert_array_equal(out, [x, x])
    assert "multicast::cluster" in launch.ptx


@pytest.mark.parametrize("columns", [96, 128])
def test_scales_are_copied_over_those_of_the_product_before(device, rng, columns):
    """Only tcgen05's own order keeps the second copies behind the first MMA's reads."""
    a, b = (Scaled.random(rng, (128, 256), "e4m3", 32) for _ in range(2))
    c = np.zeros((128, columns), np.float32)
    chunks = [x.scale_chunks().reshape(2, 1, 1, 32, 16).view(float8_e8m0fnu) for x in (a, b)]
    (a_buffer, tiling), (b_buffer, _) = (tiles(n, 256, float8_e4m3fn, 128) for n in (128, columns))

    def body(context, a, b, a_chunks, b_chunks, c, operands, staged, loaded, done, total, scales):
        for source, target in zip((a, b), operands, strict=True):
            context.async_copy(src_ref=source, dst_ref=target, barrier=loaded, **tiling)
        for source, target in zip((a_chunks, b_chunks), staged, strict=True):
            context.async_copy(src_ref=source, dst_ref=target, barrier=loaded)
        loaded.wait()
        with mgpu.single_thread():
            for step in range(2):
                for source, target in zip(staged, scales, strict=True):
                    tcgen05.async_copy_scales_smem_to_tmem(mgpu.memref_slice(source, step), target)
                depth = slice(None), slice(step, step + 1)
                left, right = (mgpu.memref_slice(x, depth) for x in operands)
                keywords = {"a_scale": scales[0], "b_scale": scales[1], "accumulate": step > 0}
                tcgen05.mma(total, left, transposed(right), **keywords)
            tcgen05.commit_arrive(done)
        done.wait(orders_tensor_core=True)
        write_out(total, c)

    scratch = [
        [a_buffer, b_buffer],
        [shaped(x.shape, x.dtype) for x in chunks],
        mgpu.Barrier(4),
        mgpu.Barrier(1),
        mgpu.TMEM(c.shape, np.float32),
        [mgpu.TMEM((128, 4), float8_e8m0fnu, layout=tcgen05.scales_layout()) for _ in chunks],
    ]
    launch = run(device, body, [a.elements, b.elements[:columns], *chunks, c], scratch)
    np.testing.assert_array_equal(c, product(a.values, b.values[:columns].T))
    assert "tcgen05.cp.cta_group::1.32x128b.warpx4" in launch.ptx

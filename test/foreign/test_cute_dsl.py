"""Kernels in the CuTe DSL, which alone has stores with a cache hint and both reducing loads."""

import math
import re

import cutlass
import numpy as np
import pytest
from cutlass import Float32, Int32, cute
from cutlass.cute.nvgpu import cpasync, tcgen05
from cutlass.cute.runtime import make_fake_compact_tensor, make_ptr

from driver import ElementType, Launch, TensorMap

ROWS, COLUMNS = 128, 32
EVICT_FIRST = 0x12F0000000000000


@pytest.fixture
def compile_kernel(tmp_path, monkeypatch):
    def compile_kernel(launcher, chip, *arguments):
        """The PTX of the kernel that `launcher` starts, and its name."""
        monkeypatch.setenv("CUTE_DSL_ARCH", chip)
        options = f"--gpu-arch {chip} --keep-ptx --dump-dir {tmp_path}"
        ptx = cute.compile(launcher, *arguments, options=options).__ptx__.rstrip("\0")
        return ptx, re.search(r"\.entry (\w+)", ptx)[1]

    return compile_kernel


@cute.kernel
def number_elements(atom: cute.CopyAtom, places: cute.Tensor, box: cutlass.Constexpr):
    thread, _, _ = cute.arch.thread_idx()
    block, _, _ = cute.arch.block_idx()
    size = cute.size(box)
    shared = cute.make_tensor(cute.arch.alloc_smem(Int32, size, 128), cute.make_layout(box))
    shared[thread] = block * size + thread
    cute.arch.fence_proxy("async.shared", space="cta")
    cute.arch.sync_threads()
    source, boxes = cpasync.tma_partition(
        atom,
        0,
        cute.make_layout(1),
        cute.group_modes(shared, 0, len(box)),
        cute.zipped_divide(places, box),
    )
    if thread == 0:
        cute.copy(atom, source, boxes[None, block], cache_policy=cutlass.Int64(EVICT_FIRST))
        cute.arch.cp_async_bulk_commit_group()
        cute.arch.cp_async_bulk_wait_group(0)


@cute.jit
def launch_numbering(out: cute.Tensor, box: cutlass.Constexpr):
    store = cpasync.CopyBulkTensorTileS2GOp()
    atom, places = cpasync.make_tiled_tma_atom(store, out, cute.make_layout(box), box)
    blocks = cute.size(out) // cute.size(box)
    number_elements(atom, places, box).launch(grid=(blocks, 1, 1), block=(cute.size(box), 1, 1))


@pytest.mark.chips("sm_100a", "sm_90a")
@pytest.mark.parametrize("box", [(2, 4, 2, 8), (2, 2, 2, 2, 8)])
def test_stores_with_a_hint(device, compile_kernel, box):
    rank, blocks = len(box), 2 ** len(box)
    out = np.full([2 * extent for extent in box], -1, np.int32)
    # CuTe names the innermost axis first.
    tensor = make_fake_compact_tensor(
        Int32, out.shape[::-1], stride_order=tuple(range(rank)), assumed_align=16
    )
    ptx, name = compile_kernel(launch_numbering, device.chip, tensor, box[::-1])
    arguments = [TensorMap(out, box, ElementType.S32)]
    device.run(Launch(ptx, name, arguments, (blocks,), (math.prod(box),)))
    for block, corner in enumerate(np.ndindex(*[2] * rank)):
        place = tuple(slice(i * n, (i + 1) * n) for i, n in zip(corner, box, strict=True))
        numbers = block * math.prod(box) + np.arange(math.prod(box))
        np.testing.assert_array_equal(out[place].ravel(), numbers)


@cute.kernel
def take_maxima(source, values, maxima, keeps_nan: cutlass.Constexpr):
    row, _, _ = cute.arch.thread_idx()
    matrix = cute.make_layout((ROWS, COLUMNS), stride=(COLUMNS, 1))
    address = cute.arch.alloc_smem(Int32, 1)
    if row < 32:
        cute.arch.alloc_tmem(COLUMNS, address)
    cute.arch.sync_threads()
    start = cute.arch.retrieve_tmem_ptr(Float32, 16, address)
    tile = cute.make_tensor(start, cute.make_layout((ROWS, COLUMNS), stride=(1 << 16, 1)))
    repeat = tcgen05.Repetition(COLUMNS)

    atom = cute.make_copy_atom(tcgen05.St32x32bOp(repeat), Float32)
    store = tcgen05.make_tmem_copy(atom, tile)
    given = store.get_slice(row).partition_S(cute.make_tensor(source, matrix))
    stored = cute.make_rmem_tensor(given.shape, Float32)
    stored.store(given.load())
    cute.copy(store, stored, store.get_slice(row).partition_D(tile))
    cute.arch.fence_view_async_tmem_store()

    atom = cute.make_copy_atom(tcgen05.copy.LdRed32x32bOp(repeat, nan=keeps_nan), Float32)
    load = tcgen05.make_tmem_copy(atom, tile)
    out = load.get_slice(row).partition_D(cute.make_tensor(values, matrix))
    loaded = cute.make_rmem_tensor(out.shape, Float32)
    maximum = cute.make_rmem_tensor((1, 1, 1), Float32)
    cute.copy(load, load.get_slice(row).partition_S(tile), (loaded, maximum))
    cute.arch.fence_view_async_tmem_load()
    out.store(loaded.load())
    cute.make_tensor(maxima, ROWS)[row] = maximum[0]

    cute.arch.sync_threads()
    if row < 32:
        cute.arch.dealloc_tmem(start, COLUMNS)


@cute.jit
def launch_maxima(source, values, maxima, keeps_nan: cutlass.Constexpr):
    take_maxima(source, values, maxima, keeps_nan).launch(grid=(1, 1, 1), block=(ROWS, 1, 1))


@pytest.mark.chips("sm_103a")
@pytest.mark.parametrize(("keeps_nan", "maximum"), [(False, np.nanmax), (True, np.max)])
def test_a_load_takes_the_maximum(device, compile_kernel, rng, keeps_nan, maximum):
    source = rng.standard_normal((ROWS, COLUMNS), np.float32)
    np.fill_diagonal(source, np.nan)
    values, maxima = np.zeros_like(source), np.zeros(ROWS, np.float32)
    pointers = [make_ptr(Float32, 0, cutlass.AddressSpace.gmem, assumed_align=16) for _ in range(3)]
    ptx, name = compile_kernel(launch_maxima, device.chip, *pointers, keeps_nan)
    device.run(Launch(ptx, name, [source, values, maxima]))
    np.testing.assert_array_equal(values, source)
    np.testing.assert_array_equal(maxima, maximum(source, axis=1))

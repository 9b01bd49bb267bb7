"""Matrix products in Gluon, where the kernel dictates each layout."""

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell, hopper
from triton.experimental.gluon.language.nvidia.blackwell import TensorMemoryLayout
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma

from harness import Descriptor, run
from matrices import assert_modes, exact_operand, family, product

THREADS = gl.constexpr(gl.BlockedLayout([1, 8], [8, 4], [4, 1], [1, 0]))


@gluon.jit
def offsets(ROWS: gl.constexpr, COLUMNS: gl.constexpr, layout: gl.constexpr):
    rows = gl.arange(0, ROWS, gl.SliceLayout(1, layout))
    columns = gl.arange(0, COLUMNS, gl.SliceLayout(0, layout))
    return rows[:, None] * COLUMNS + columns[None, :]


@gluon.jit
def new_barrier():
    barrier = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(barrier, count=1)
    return barrier


@gluon.jit
def stage(
    source, ROWS: gl.constexpr, COLUMNS: gl.constexpr, LAYOUT: gl.constexpr, THREADS: gl.constexpr
):
    """Ordinary stores lay the tile out, so its addresses are Triton's and not the simulator's."""
    values = gl.load(source + offsets(ROWS, COLUMNS, THREADS))
    return gl.allocate_shared_memory(values.dtype, values.shape, LAYOUT, values)


@gluon.jit
def write_out(matrix, target, SHAPE: gl.constexpr, SPLIT: gl.constexpr):
    layout: gl.constexpr = blackwell.get_tmem_reg_layout(
        matrix.dtype, matrix.shape, matrix.layout, 4, SHAPE, SPLIT
    )
    gl.store(target + offsets(matrix.shape[0], matrix.shape[1], layout), matrix.load(layout))


@gluon.jit
def multiply_into(target, left, right, CELLS: gl.constexpr, SPLIT: gl.constexpr):
    done = new_barrier()
    total = blackwell.allocate_tensor_memory(gl.float32, (left.shape[0], right.shape[1]), CELLS)
    blackwell.tcgen05_mma(left, right, total, use_acc=False, mbarriers=[done])
    mbarrier.wait(done, 0)
    mbarrier.invalidate(done)
    write_out(total, target, "32x32b", SPLIT)


@gluon.jit
def one_product(a, b, c, LAYOUT: gl.constexpr, TRANSPOSED: gl.constexpr, FAMILY: gl.constexpr):
    left, right = stage(a, 64, 64, LAYOUT, THREADS), stage(b, 64, 64, LAYOUT, THREADS)
    hopper.fence_async_shared()
    if TRANSPOSED:
        left = left.permute((1, 0))
    else:
        right = right.permute((1, 0))
    if FAMILY == "wgmma":
        layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
        total = hopper.warpgroup_mma(left, right, gl.zeros((64, 64), gl.float32, layout))
        gl.store(c + offsets(64, 64, layout), total)
    else:
        multiply_into(c, left, right, TensorMemoryLayout((64, 64), 1), ())


def shared_layout(swizzle):
    if swizzle:
        return gl.NVMMASharedLayout(swizzle, 16)
    # Blocks of 8 by 8 elements, row by row.
    within, between = (1, 2, 4), (8, 16, 32)
    bases = [[[0, n] for n in steps] + [[n, 0] for n in steps] for steps in (within, between)]
    return gl.SharedLinearLayout(bases[0] + bases[1])


@pytest.mark.parametrize("major", ["K", "MN"])
@pytest.mark.parametrize("swizzle", [0, 32, 64, 128])
def test_every_swizzle(device, rng, swizzle, major):
    a, b = (exact_operand(rng, (64, 64), bfloat16) for _ in range(2))
    c = np.zeros((64, 64), np.float32)
    constants = {"LAYOUT": shared_layout(swizzle), "TRANSPOSED": major == "MN"}
    run(device, one_product, (1,), a, b, c, FAMILY=family(device), **constants)
    np.testing.assert_array_equal(c, product(a.T, b) if major == "MN" else product(a, b.T))
    layout = f"shared 16-bit {major}-major swizzle {swizzle or 'none'}"
    assert_modes(device, *(f"{family(device)} {x} {layout}" for x in "AB"))


@gluon.jit
def to_tensor_memory(source, ROWS: gl.constexpr, COLUMNS: gl.constexpr, CELLS: gl.constexpr):
    dtype: gl.constexpr = source.dtype.element_ty
    layout: gl.constexpr = blackwell.get_tmem_reg_layout(dtype, (ROWS, COLUMNS), CELLS, 4)
    values = gl.load(source + offsets(ROWS, COLUMNS, layout))
    return blackwell.allocate_tensor_memory(dtype, (ROWS, COLUMNS), CELLS, values)


@gluon.jit
def bytes_in_tensor_memory(a, b, c):
    left = to_tensor_memory(a, 128, 64, TensorMemoryLayout((128, 64), 1))
    right = stage(b, 64, 128, gl.NVMMASharedLayout(128, 8), THREADS)
    hopper.fence_async_shared()
    multiply_into(c, left, right, TensorMemoryLayout((128, 128), 1), ())


@pytest.mark.chips("sm_100a")
def test_fp8_a_in_tensor_memory(device, rng):
    a, b = (exact_operand(rng, shape, float8_e4m3fn) for shape in [(128, 64), (64, 128)])
    c = np.zeros((128, 128), np.float32)
    run(device, bytes_in_tensor_memory, (1,), a, b, c)
    np.testing.assert_array_equal(c, product(a, b))
    assert_modes(
        device, "tcgen05 A tensor memory 8-bit", "tcgen05 B shared 8-bit MN-major swizzle 128"
    )


@gluon.jit
def store_and_load(x, y, M: gl.constexpr, STORE: gl.constexpr, LOAD: gl.constexpr):
    dtype: gl.constexpr = x.dtype.element_ty
    cells: gl.constexpr = TensorMemoryLayout((M, 32), col_stride=32 // dtype.primitive_bitwidth)
    matrix = blackwell.allocate_tensor_memory(dtype, (M, 32), cells)
    layout: gl.constexpr = blackwell.get_tmem_reg_layout(dtype, (M, 32), cells, 4, STORE)
    matrix.store(gl.load(x + offsets(M, 32, layout)))
    write_out(matrix, y, LOAD, ())


# Each shape is tied to 32x32b, whose layout the products above confirm.
@pytest.mark.chips("sm_100a")
@pytest.mark.parametrize(
    ("store", "load", "dtype", "rows"),
    [
        ("32x32b", "16x64b", np.int32, 128),
        ("16x64b", "16x128b", np.int32, 128),
        ("16x128b", "16x256b", np.int32, 128),
        ("16x256b", "16x32bx2", np.int32, 64),
        ("16x32bx2", "16x256b", np.int16, 64),
        ("16x128b", "32x32b", np.int16, 128),
    ],
)
def test_shapes_of_loads_and_stores_agree(device, store, load, dtype, rows):
    x = np.arange(rows * 32, dtype=dtype).reshape(rows, 32)
    y = np.zeros_like(x)
    # Gluon turns 32x32b into 16x32bx2 where a warp has 16 rows.
    asked = [shape.replace("16x32bx2", "32x32b") for shape in (store, load)]
    launch = run(device, store_and_load, (1,), x, y, M=rows, STORE=asked[0], LOAD=asked[1])
    np.testing.assert_array_equal(y, x)
    assert f"tcgen05.st.sync.aligned.{store}." in launch.ptx
    assert f"tcgen05.ld.sync.aligned.{load}." in launch.ptx
    assert ("unpack::16b" in launch.ptx) == (dtype == np.int16)


@gluon.jit
def pass_through_a_slice(x, y, COLUMNS: gl.constexpr, STORE: gl.constexpr, LOAD: gl.constexpr):
    matrix = blackwell.allocate_tensor_memory(gl.int32, (128, 64), TensorMemoryLayout((128, 64), 1))
    part = matrix.slice(0, COLUMNS)
    layout: gl.constexpr = blackwell.get_tmem_reg_layout(
        gl.int32, part.shape, part.layout, 4, STORE
    )
    part.store(gl.load(x + offsets(128, COLUMNS, layout)))
    write_out(part, y, LOAD, ())


# Every count that moves at most 32 registers, against another shape of the same columns.
@pytest.mark.chips("sm_100a")
@pytest.mark.parametrize("is_load", [False, True], ids=["store", "load"])
@pytest.mark.parametrize(
    ("shape", "count", "columns"),
    [
        (shape, 2**power, width * 2**power)
        for shape, width, powers in [("32x32b", 1, 6), ("16x128b", 4, 5), ("16x256b", 8, 4)]
        for power in range(powers)
    ],
)
def test_every_count_of_loads_and_stores(device, shape, count, columns, is_load):
    x = np.arange(128 * columns, dtype=np.int32).reshape(128, columns)
    y = np.zeros_like(x)
    other = "16x64b" if shape == "32x32b" and columns > 1 else "32x32b"
    store, load = (other, shape) if is_load else (shape, other)
    launch = run(device, pass_through_a_slice, (1,), x, y, COLUMNS=columns, STORE=store, LOAD=load)
    np.testing.assert_array_equal(y, x)
    assert f"tcgen05.{'ld' if is_load else 'st'}.sync.aligned.{shape}.x{count}.b32" in launch.ptx


@gluon.jit
def copy_to_tensor_memory(x, y):
    barrier = new_barrier()
    tile = gl.allocate_shared_memory(x.dtype, x.block_shape, x.layout)
    mbarrier.expect(barrier, x.block_type.nbytes)
    tma.async_copy_global_to_shared(x, [0, 0], barrier, tile)
    mbarrier.wait(barrier, 0)
    cells: gl.constexpr = TensorMemoryLayout(tile.shape, 1)
    matrix = blackwell.allocate_tensor_memory(tile.dtype, tile.shape, cells)
    blackwell.tcgen05_copy(tile, matrix)
    blackwell.tcgen05_commit(barrier)
    mbarrier.wait(barrier, 1)
    write_out(matrix, y, "32x32b", ())
    mbarrier.invalidate(barrier)


@pytest.mark.chips("sm_100a")
@pytest.mark.parametrize("swizzle", [32, 128])
@pytest.mark.breaks("proxy-fence")
def test_copy_of_a_whole_matrix(device, swizzle):
    x = np.arange(128 * 64, dtype=np.int32).reshape(128, 64)
    y = np.zeros_like(x)
    source = Descriptor(x, x.shape, gl.NVMMASharedLayout(swizzle, 32))
    launch = run(device, copy_to_tensor_memory, (1,), source, y)
    np.testing.assert_array_equal(y, x)
    assert "tcgen05.cp.cta_group::1.128x256b" in launch.ptx
    assert_modes(device, f"tcgen05 copy swizzle {swizzle}")


@gluon.jit
def pair_product(a, b, c, M: gl.constexpr):
    left = stage(
        a,
        M,
        32,
        gl.NVMMASharedLayout(64, 16, cga_layout=[[1, 0]]),
        gl.BlockedLayout([1, 8], [8, 4], [4, 1], [1, 0], [[1, 0]]),
    )
    right = stage(
        b,
        32,
        128,
        gl.NVMMASharedLayout(128, 16, cga_layout=[[0, 1]]),
        gl.BlockedLayout([1, 8], [8, 4], [4, 1], [1, 0], [[0, 1]]),
    )
    hopper.fence_async_shared(cluster=True)
    cells: gl.constexpr = TensorMemoryLayout((M // 2, 128), 1, cta_split_num=(2, 1), two_ctas=True)
    multiply_into(c, left, right, cells, ((1, 0),))


@pytest.mark.chips("sm_100a")
@pytest.mark.parametrize(
    ("rows", "dtype", "name"),
    [(128, np.float16, "f16"), (256, np.float16, "f16"), (128, bfloat16, "bf16")],
)
@pytest.mark.breaks("operand-overwrite")
def test_a_pair_of_ctas_shares_one_product(device, rng, rows, dtype, name):
    a, b = (exact_operand(rng, shape, dtype) for shape in [(rows, 32), (32, 128)])
    c = np.zeros((rows, 128), np.float32)
    launch = run(device, pair_product, (1,), a, b, c, M=rows, num_ctas=2)
    np.testing.assert_array_equal(c, product(a, b))
    assert "multicast::cluster" in launch.ptx
    assert_modes(device, f"tcgen05 kind::f16 {name} x {name} to f32 M={rows} in a pair")

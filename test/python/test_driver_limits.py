"""What the driver accepts and refuses. The simulator and a real GPU answer the same tables."""

from ctypes import byref, c_uint, c_uint64, c_void_p

import numpy as np
import pytest

import driver
from driver import ElementType

OK, INVALID_VALUE, INVALID_PTX, OUT_OF_RESOURCES, INVALID_CLUSTER = 0, 1, 218, 701, 912
KIB = 1024


@pytest.fixture(params=["sm_90a", "sm_100a", "gpu"])
def device(request):
    if request.param == "gpu":
        try:
            device = driver.Gpu()
        except (OSError, driver.DriverError):
            pytest.skip("needs a GPU")
    else:
        device = driver.Simulator(request.param)
        device.call("fa4sim_configure", device.chip.encode(), 0, 0)
    context = c_void_p()
    device.call("cuDevicePrimaryCtxRetain", byref(context), 0)
    device.call("cuCtxPushCurrent_v2", context)
    yield device
    device.call("cuCtxPopCurrent_v2", byref(context))


def wrong_answers(device, ask, table):
    answers = ((case, expected, ask(device, **case)) for expected, case in table)
    return [f"{case}: expected {a}, got {b}" for case, a, b in answers if a != b]


def encode(
    device,
    *,
    map_offset=0,
    type=ElementType.F32,
    rank=2,
    address=2**32,
    extents=(),
    strides=(),
    box=(),
    steps=(),
    interleave=0,
    swizzle=0,
    l2_promotion=0,
    fill=0,
):
    """The status of cuTensorMapEncodeTiled. Axes start at the innermost; omitted ones are valid."""

    def padded(element, values, default):
        return (element * 6)(*(*values, *[default] * 6)[:6])

    room = np.zeros(512, np.uint8)
    return device.library.cuTensorMapEncodeTiled(
        c_void_p(room.ctypes.data + -room.ctypes.data % 128 + map_offset),
        type,
        rank,
        c_void_p(address),
        padded(c_uint64, extents, 256),
        padded(c_uint64, strides, 1024),
        padded(c_uint, box, 4),
        padded(c_uint, steps, 1),
        interleave,
        swizzle,
        l2_promotion,
        fill,
    )


TENSOR_MAPS = [
    # The map need not be aligned, whatever cuda.h says.
    (OK, dict(map_offset=32)),
    (OK, dict(map_offset=8)),
    (INVALID_VALUE, dict(type=16)),
    (INVALID_VALUE, dict(rank=0)),
    (OK, dict(rank=1)),
    (OK, dict(rank=5)),
    (INVALID_VALUE, dict(rank=6)),
    (OK, dict(address=2**32 + 16)),
    (INVALID_VALUE, dict(address=2**32 + 8)),
    (OK, dict(l2_promotion=3)),
    (INVALID_VALUE, dict(l2_promotion=4)),
    # Extents, which may be less than the box.
    (OK, dict(extents=(1, 1))),
    (OK, dict(extents=(2**32, 2**32))),
    (INVALID_VALUE, dict(extents=(0, 1))),
    (INVALID_VALUE, dict(extents=(1, 0))),
    (INVALID_VALUE, dict(extents=(2**32 + 1, 1))),
    (INVALID_VALUE, dict(extents=(1, 2**32 + 1))),
    # Strides may be zero, overlap and come in any order, whatever cuda.h says.
    (OK, dict(strides=(0,))),
    (OK, dict(strides=(16,))),
    (OK, dict(rank=3, strides=(2**20, 1024))),
    (OK, dict(rank=3, strides=(1024, 0))),
    (OK, dict(strides=(2**40 - 16,))),
    (INVALID_VALUE, dict(strides=(2**40,))),
    (INVALID_VALUE, dict(strides=(2**64 - 16,))),
    (INVALID_VALUE, dict(strides=(1032,))),
    (INVALID_VALUE, dict(extents=(256, 1), strides=(1032,))),
    # Boxes.
    (OK, dict(box=(256, 1))),
    (OK, dict(box=(4, 256))),
    (INVALID_VALUE, dict(box=(260, 1))),
    (INVALID_VALUE, dict(box=(4, 257))),
    (INVALID_VALUE, dict(box=(0, 1))),
    (INVALID_VALUE, dict(box=(4, 0))),
    (INVALID_VALUE, dict(box=(6, 1))),
    (OK, dict(box=(256, 228))),
    (INVALID_VALUE, dict(box=(256, 229))),
    (INVALID_VALUE, dict(rank=5, box=(256,) * 5)),
    # Element strides.
    (OK, dict(box=(16, 16), steps=(8, 8))),
    (INVALID_VALUE, dict(steps=(0, 1))),
    (INVALID_VALUE, dict(steps=(9, 1))),
    (INVALID_VALUE, dict(steps=(1, 0))),
    (INVALID_VALUE, dict(steps=(1, 9))),
    (OK, dict(box=(256, 256), steps=(1, 2))),
    # Swizzles of 32, 64 and 128 bytes.
    *((OK, dict(swizzle=mode, box=(width,))) for mode in (1, 2, 3) for width in (4, 4 << mode)),
    *((INVALID_VALUE, dict(swizzle=mode, box=((4 << mode) + 4,))) for mode in (1, 2, 3)),
    (INVALID_VALUE, dict(swizzle=7)),
    # Only floats are filled with NaN.
    *((OK, dict(type=type, box=(16,), fill=1)) for type in range(6, 13)),
    *((INVALID_VALUE, dict(type=type, box=(16,), fill=1)) for type in range(6)),
    (INVALID_VALUE, dict(fill=2)),
    # Interleaves of 16 and 32 bytes.
    (OK, dict(rank=3, interleave=1)),
    (OK, dict(rank=3, interleave=2, swizzle=1)),
    (INVALID_VALUE, dict(rank=2, interleave=1)),
    (INVALID_VALUE, dict(rank=3, interleave=2, swizzle=1, address=2**32 + 16)),
    (INVALID_VALUE, dict(rank=3, interleave=2, swizzle=1, strides=(1040,))),
    (INVALID_VALUE, dict(rank=3, interleave=3)),
]


def test_tensor_maps(device):
    assert not wrong_answers(device, encode, TENSOR_MAPS)


U4 = dict(type=ElementType.U4, box=(32,))
U4_PADDED = dict(type=ElementType.U4_PADDED, box=(128,))
U6_PADDED = dict(type=ElementType.U6_PADDED, box=(128,))

# These follow cuda.h. Only that Hopper refuses them all has been seen on a GPU.
BLACKWELL_TENSOR_MAPS = [
    *((OK, dict(swizzle=mode, box=(32,))) for mode in (4, 5, 6)),
    (INVALID_VALUE, dict(swizzle=4, box=(36,))),
    (OK, U4),
    (OK, U4 | dict(box=(256,), swizzle=3)),
    (INVALID_VALUE, U4 | dict(box=(256,), swizzle=2)),
    (INVALID_VALUE, U4 | dict(box=(16,))),
    (INVALID_VALUE, U4 | dict(extents=(255,))),
    (INVALID_VALUE, U4 | dict(fill=1)),
    *((OK, padded | dict(swizzle=mode)) for padded in (U4_PADDED, U6_PADDED) for mode in (0, 3, 4)),
    (INVALID_VALUE, U4_PADDED | dict(swizzle=2)),
    (INVALID_VALUE, U4_PADDED | dict(swizzle=6)),
    (OK, U6_PADDED | dict(swizzle=6)),
    (INVALID_VALUE, U6_PADDED | dict(rank=3, interleave=1)),
    (INVALID_VALUE, U4_PADDED | dict(box=(64,))),
    (INVALID_VALUE, U4_PADDED | dict(extents=(192,))),
    (INVALID_VALUE, U4_PADDED | dict(strides=(1040,))),
    (INVALID_VALUE, U4_PADDED | dict(address=2**32 + 16)),
]


def test_tensor_maps_that_need_blackwell(device):
    is_hopper = device.chip == "sm_90a"
    table = [(INVALID_VALUE if is_hopper else ok, case) for ok, case in BLACKWELL_TENSOR_MAPS]
    assert not wrong_answers(device, encode, table)


def launch(device, *, directives="", body="", allow=(), grid=(), block=(), shared=0, cluster=None):
    """The first failing status of loading a kernel, setting the attributes `allow`, and running."""
    ptx = f".version 8.0\n.target sm_90\n.address_size 64\n.entry k() {directives} {{ {body} }}"
    config = driver.launch_config(grid or cluster or (), block, shared, cluster)
    module, function = c_void_p(), c_void_p()
    try:
        device.call("cuModuleLoadData", byref(module), ptx.encode())
        device.call("cuModuleGetFunction", byref(function), module, b"k")
        for attribute, value in dict(allow).items():
            device.call("cuFuncSetAttribute", function, attribute, value)
        device.call("cuLaunchKernelEx", byref(config), function, None, None)
        device.call("cuCtxSynchronize")
    except driver.DriverError as error:
        return error.status
    finally:
        if module:
            device.call("cuModuleUnload", module)
    return OK


def static(size):
    return f".shared .align 16 .b8 s[{size}]; st.volatile.shared.u8 [s], 0;"


DYNAMIC_SHARED, CARVEOUT, LARGE_CLUSTER = 8, 9, 14

LAUNCHES = [
    # Grids.
    (INVALID_VALUE, dict(grid=(0,))),
    (INVALID_VALUE, dict(grid=(1, 1, 0))),
    (INVALID_VALUE, dict(grid=(2**31,))),
    (INVALID_VALUE, dict(grid=(1, 65536))),
    (INVALID_VALUE, dict(grid=(1, 1, 65536))),
    # Blocks.
    (OK, dict(block=(1024,))),
    (OK, dict(block=(1, 1024))),
    (OK, dict(block=(1, 1, 64))),
    (INVALID_VALUE, dict(block=(0,))),
    (INVALID_VALUE, dict(block=(1025,))),
    (INVALID_VALUE, dict(block=(1, 1, 65))),
    (INVALID_VALUE, dict(block=(32, 32, 2))),
    (OK, dict(directives=".maxntid 32, 2", block=(64,))),
    (INVALID_VALUE, dict(directives=".maxntid 32, 2", block=(65,))),
    (OK, dict(directives=".reqntid 32, 2", block=(32, 2))),
    (INVALID_VALUE, dict(directives=".reqntid 32, 2", block=(64,))),
    (INVALID_VALUE, dict(directives=".reqntid 64", block=(32,))),
    # Shared memory.
    (OK, dict(shared=48 * KIB)),
    (INVALID_VALUE, dict(shared=48 * KIB + 1)),
    (OK, dict(body=static(KIB), shared=47 * KIB)),
    (INVALID_VALUE, dict(body=static(KIB), shared=47 * KIB + 1)),
    (OK, dict(allow={DYNAMIC_SHARED: 227 * KIB}, shared=227 * KIB)),
    (INVALID_VALUE, dict(allow={DYNAMIC_SHARED: 227 * KIB + 1})),
    (INVALID_VALUE, dict(allow={DYNAMIC_SHARED: 1000}, shared=1001)),
    (INVALID_VALUE, dict(allow={DYNAMIC_SHARED: -1})),
    (OK, dict(body=static(KIB), allow={DYNAMIC_SHARED: 226 * KIB})),
    (INVALID_VALUE, dict(body=static(KIB), allow={DYNAMIC_SHARED: 226 * KIB + 1})),
    (INVALID_PTX, dict(body=static(227 * KIB + 1))),
    (OK, dict(allow={CARVEOUT: -1})),
    (OK, dict(allow={CARVEOUT: 100})),
    (INVALID_VALUE, dict(allow={CARVEOUT: 101})),
    # Clusters. The grid is one cluster unless given.
    *((OK, dict(cluster=shape)) for shape in [(1,), (2,), (3,), (8,), (1, 1, 8), (2, 2, 2)]),
    *((INVALID_CLUSTER, dict(cluster=shape)) for shape in [(9,), (3, 3), (16,)]),
    (OK, dict(cluster=(16,), allow={LARGE_CLUSTER: 1})),
    (OK, dict(cluster=(3, 3), allow={LARGE_CLUSTER: 1})),
    (INVALID_CLUSTER, dict(cluster=(17,), allow={LARGE_CLUSTER: 1})),
    (INVALID_CLUSTER, dict(cluster=(2,), grid=(5,))),
    (INVALID_CLUSTER, dict(cluster=(1, 2), grid=(2,))),
    (INVALID_CLUSTER, dict(cluster=(0,), grid=(1,))),
    (OK, dict(directives=".reqnctapercluster 2", grid=(4,))),
    (OK, dict(directives=".reqnctapercluster 2", cluster=(2,))),
    (INVALID_CLUSTER, dict(directives=".reqnctapercluster 2", grid=(5,))),
    (INVALID_CLUSTER, dict(directives=".reqnctapercluster 2", cluster=(1,))),
    (INVALID_CLUSTER, dict(directives=".reqnctapercluster 2", cluster=(1, 2))),
    (OK, dict(directives=".explicitcluster", cluster=(2,))),
    (INVALID_CLUSTER, dict(directives=".explicitcluster")),
    (OK, dict(directives=".maxclusterrank 2", cluster=(2,))),
    (INVALID_CLUSTER, dict(directives=".maxclusterrank 2", cluster=(3,))),
    (INVALID_PTX, dict(directives=".maxclusterrank 2 .reqnctapercluster 2")),
]


def test_launches(device):
    assert not wrong_answers(device, launch, LAUNCHES)

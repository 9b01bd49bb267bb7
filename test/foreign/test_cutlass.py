"""The kernels of clusters.cu, which have the cache hints and the signals of CUTLASS."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import cuda_cpp
from driver import ElementType, Launch, TensorMap
from matrices import assert_modes, exact_operand, product

pytestmark = pytest.mark.chips("sm_100a")

SHARED_BYTES = 32 * 1024
SWIZZLE_128B = 3


def run(device, name, threads, *arguments):
    ptx = cuda_cpp.compile("clusters.cu")
    device.run(Launch(ptx, name, arguments, (2,), (threads,), SHARED_BYTES, cluster=(2,)))


def test_loads_with_hints_and_multicast(device, rng):
    boxes = (16, 16), (4, 4, 16), (2, 2, 4, 16)
    tensors = [rng.integers(1 << 30, size=(*box[:-1], 32), dtype=np.int32) for box in boxes]
    maps = (TensorMap(x, box, ElementType.S32) for x, box in zip(tensors, boxes, strict=True))
    out = np.zeros((2, 5, 256), np.int32)
    run(device, "gather", 256, *maps, out)
    halves = [[half.ravel() for half in np.split(x, 2, axis=-1)] for x in tensors]
    expected = [[*(x[rank] for x in halves), *halves[-1]] for rank in range(2)]
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("kernel", "shape"), [("multiplyAsPair", "M=256 in a pair"), ("multiplyApart", "M=128")]
)
def test_two_ctas_share_a_product(device, rng, kernel, shape):
    a, b = (exact_operand(rng, (rows, 64), bfloat16) for rows in (256, 32))
    c = np.zeros((256, 32), np.float32)
    halves = (x.reshape(2, 1, -1, 64) for x in (a, b))
    maps = (TensorMap(x, (1, *x.shape[1:]), ElementType.BF16, SWIZZLE_128B) for x in halves)
    run(device, kernel, 128, *maps, c)
    np.testing.assert_array_equal(c, product(a, b.T))
    assert_modes(device, f"tcgen05 kind::f16 bf16 x bf16 to f32 {shape}")

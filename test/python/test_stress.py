"""Many launches that fill the GPU. A race shows as a result that changes."""

import pytest

import fa4_mlir as fa4
import reference
from reference import BF16, BOUNDS, quantize, random_qkv


@pytest.mark.parametrize("causal", [False, True], ids=["dense", "causal"])
@pytest.mark.parametrize("format", [None, "nvfp4"])
@pytest.mark.parametrize(("dim", "dim_v"), [(64, 64), (128, 128), (192, 128), (256, 256)])
def test_repeated_launches_agree(gpu, dim, dim_v, format, causal):
    q, k, v = random_qkv(2, 1100, 1300, heads=32, kv_heads=1, dim=dim, dim_v=dim_v)
    if format:
        k, v = quantize(k, format), quantize(v, format)
    operands = [gpu.put_operand(x) for x in (q, k, v)]

    first = fa4.attention(*operands, causal=causal)
    expected, _ = reference.attention(q[:, :, -1:], k, v, causal=causal)
    reference.assert_output_close(gpu.get(first)[:, :, -1:], expected, BOUNDS[BF16])
    for _ in range(200):
        assert gpu.torch.equal(fa4.attention(*operands, causal=causal), first)

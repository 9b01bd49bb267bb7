"""Many launches that fill the GPU. A race shows as a result that changes."""

import numpy as np
import pytest

import fa4_mlir as fa4
import reference
import serving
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


@pytest.mark.parametrize("hint", [None, 1, 8])
def test_overlapping_kernels_never_see_an_earlier_plan(gpu, hint):
    """Each call's workspace is the one before's, and holds another plan."""
    keys = serving.paged([6000] * 12, 16)
    q, k, v = serving.operands(serving.packed([330], "cu_seqlens_q"), keys, heads=8, kv_heads=2)
    operands = [gpu.put(x) for x in (q, k, v)]
    rng, steps = np.random.default_rng(0), []
    for _ in range(4):
        indices = keys.keywords | {
            "cu_seqlens_q": serving.int32(np.cumsum([0, *rng.permutation([1] * 9 + [7, 14, 300])])),
            "kv_lengths": serving.int32(rng.integers(300, 6000, 12)),
        }
        options = {name: gpu.put(x) for name, x in indices.items()} | {"max_seqlen_q": hint}
        first = fa4.attention(*operands, causal=True, **options)
        expected, _ = reference.attention(q, k, v, causal=True, **indices)
        reference.assert_output_close(gpu.get(first), expected, BOUNDS[BF16])
        steps.append((options, first))

    def run_all():
        return [fa4.attention(*operands, causal=True, **options) for options, _ in steps * 5]

    graph = gpu.torch.cuda.CUDAGraph()
    with gpu.torch.cuda.graph(graph):
        replayed = run_all()
    for _ in range(20):
        graph.replay()
        for out, (_, first) in zip(replayed + run_all(), steps * 10, strict=True):
            assert gpu.torch.equal(out, first)

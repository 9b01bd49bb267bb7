"""Where keys are many, `deterministic` orders the additions to dQ and needs no second kernel."""

import numpy as np
import pytest

import fa4_mlir as fa4
import gradients
import serving
from devices import Simulated
from reference import BF16, random_qkv
from serving import packed, padded
from test_backward import check

CHIPS = pytest.mark.parametrize("device", ["sm_100a", "sm_90a"], indirect=True)


def takes_turns(device, *qkv, sms=1, **options):
    """Checks the gradients, and tells whether any CTA waited for another."""
    with fa4.simulator(device.chip, sms=sms) as simulator:
        check(Simulated(simulator), *qkv, deterministic=True, **options)
        assert simulator.warnings() == []
        return any("ld.acquire" in name for name in simulator.counters())


@CHIPS
def test_only_many_keys_and_queries_repay_it(device):
    shapes = [(200, 2300), (200, 390), (70, 2300)]
    chosen = [takes_turns(device, *random_qkv(2, *shape), causal=True) for shape in shapes]
    assert chosen == [True, False, False]


@CHIPS
def test_keys_that_no_query_sees(device):
    """Short sequences leave the last tiles without work."""
    keys = padded([2100, 700], 2300)
    qkv = serving.operands(serving.dense(2, 400), keys, heads=4, kv_heads=1, dim=64)
    assert takes_turns(device, *qkv, causal=True, align="top_left", **keys.keywords)


@CHIPS
def test_packed_sequences(device):
    queries = packed([300, 0, 90], "cu_seqlens_q", after=5)
    keys = packed([4000, 200, 2100], "cu_seqlens_k", before=3)
    qkv = serving.operands(queries, keys, heads=4, kv_heads=2, dim=64)
    assert takes_turns(device, *qkv, **queries.keywords, **keys.keywords)


@CHIPS
def test_a_function_and_dropout_without_a_mask(device):
    qkv = random_qkv(2, 250, 2100, dim=64)
    assert takes_turns(device, *qkv, softcap=3.0, dropout_p=0.2, seed=5)


@CHIPS
def test_a_bound_that_falls(device):
    """Here the first tiles of keys see the fewest queries."""
    qkv = random_qkv(2, 500, 2400, dim=64)
    assert takes_turns(device, *qkv, mask_mod=lambda b, h, q, k: q + k >= 1000)


@pytest.mark.parametrize(
    ("lengths", "kv_heads", "dim", "causal"),
    [
        ([4200] * 2, 16, 128, True),
        ([2100] * 4, 16, 64, False),
        ([8200], 1, 128, True),
        ([9000, 100, 5000], 4, 64, True),
    ],
)
def test_the_same_bits_on_a_gpu(gpu, lengths, kv_heads, dim, causal):
    """The simulator runs CTAs one after another, so only a GPU can show a race."""
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    dout, q, k, v = (
        torch.randn(sum(lengths), heads, dim, dtype=torch.bfloat16, device="cuda")
        for heads in (16, 16, kv_heads, kv_heads)
    )
    options, given = {"causal": causal}, (dout, q, k, v)
    if len(set(lengths)) == 1:
        given = [x.unflatten(0, (len(lengths), -1)) for x in given]
    else:
        offsets = torch.tensor(np.cumsum([0, *lengths]), dtype=torch.int32, device="cuda")
        options |= {"cu_seqlens_q": offsets, "cu_seqlens_k": offsets}
    results = fa4.attention(*given[1:], return_lse=True, **options)
    first, *others = (
        fa4.attention_backward(*given, *results, deterministic=True, **options)[:3]
        for _ in range(20)
    )
    assert all(torch.equal(x, y) for other in others for x, y in zip(first, other, strict=True))

    # The reference takes one head of one sequence at a time.
    leaves = [x.double().requires_grad_() for x in (q, k, v)]
    for start, length in zip(np.cumsum([0, *lengths]), lengths, strict=False):
        rows = slice(start, start + length)
        for head in range(16):
            own = (x[None, rows, head * x.shape[1] // 16] for x in leaves)
            out = torch.nn.functional.scaled_dot_product_attention(*own, is_causal=causal)
            out.backward(dout[None, rows, head].double())
    for actual, leaf in zip(first, leaves, strict=True):
        error = (actual.view_as(leaf) - leaf.grad).norm() / leaf.grad.norm()
        assert error < gradients.BOUNDS[BF16]

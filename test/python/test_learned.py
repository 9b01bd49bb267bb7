"""Gradients of a tensor `scale` and of what a `score_mod` reads, against float64 autograd."""

import pytest
import torch

import fa4_mlir as fa4
from reference import random_qkv
from tensors import assert_close_to_exact, exact, leaves, one_chip, place

BATCH, QUERIES, KEYS, HEADS = 3, 140, 150, 2
BUCKETS = torch.arange(-KEYS, KEYS).div(6).round().clamp(-4, 3).int() + 4


def explicit(q, k, v, score_mod=None, scale=0.125):
    """Causal attention."""
    scores = torch.einsum("bihd,bjd->bhij", q, k[:, :, 0]) * scale
    b, h, i, j = torch.meshgrid(*map(torch.arange, scores.shape), indexing="ij")
    if score_mod:
        scores = score_mod(scores, b, h, i, j)
    weights = scores.masked_fill(j > i + k.shape[1] - q.shape[1], -torch.inf).softmax(-1)
    return torch.einsum("bhij,bjd->bihd", weights, v[:, :, 0])


def bucketed(table):
    buckets = BUCKETS.to(table.device)
    return {"score_mod": lambda s, b, h, i, j: s + table[buckets[j - i + KEYS], h]}


# The shape and dtype of the learned tensor, and the options that use it.
CASES = {
    "slopes": (
        HEADS,
        torch.float32,
        lambda x: {"score_mod": lambda s, b, h, i, j: s - x[h] ** 2 * abs(i - j) / 50},
    ),
    "scale": (
        (),
        torch.float32,
        lambda x: {"scale": x / 4, "score_mod": lambda s, *_: 3 * torch.tanh(s / 3)},
    ),
    "buckets": ((8, HEADS), torch.bfloat16, bucketed),
    "keys by heads": (
        (KEYS + 9, HEADS),
        torch.float32,
        lambda x: {"score_mod": lambda s, b, h, i, j: s * x[j, h]},
    ),
    "queries": (
        (BATCH, QUERIES),
        torch.float32,
        lambda x: {"score_mod": lambda s, b, h, i, j: s * x[b, i]},
    ),
    "two reads": (
        KEYS,
        torch.float32,
        lambda x: {"score_mod": lambda s, b, h, i, j: s + x[i] * x[j]},
    ),
}


def assert_gradients(device, name, attend):
    shape, dtype, use = CASES[name]
    torch.manual_seed(0)
    learned = (torch.rand(shape) + 0.5).to(place(device), dtype).requires_grad_()
    inputs = *leaves(random_qkv(BATCH, QUERIES, KEYS, dim=64), device), learned
    *qkv, _ = wide = [exact(x).requires_grad_() for x in inputs]
    expected = explicit(*qkv, **use(wide[3]))
    # A sum of terms with random signs would cancel until only the rounding was left.
    dout = (expected.detach() + torch.randn_like(expected) / 8).to(place(device), torch.bfloat16)
    actual = torch.autograd.grad(attend(*inputs[:3], use, learned), inputs, dout)
    assert actual[3].dtype == dtype
    assert_close_to_exact(actual, torch.autograd.grad(expected, wide, exact(dout)))
    return actual


def eager(q, k, v, use, learned, **options):
    return fa4.attention(q, k, v, causal=True, **use(learned), **options)


@pytest.mark.parametrize("name", CASES)
def test_each_way_to_read(device, name):
    assert_gradients(device, name, eager)


@one_chip
@pytest.mark.parametrize("name", ["slopes", "queries", "buckets"])
def test_packed(device, name):
    def attend(q, k, v, use, learned):
        starts = torch.arange(BATCH + 1, dtype=torch.int32, device=q.device)
        offsets = {"cu_seqlens_q": starts * QUERIES, "cu_seqlens_k": starts * KEYS}
        return eager(*(x.flatten(0, 1) for x in (q, k, v)), use, learned, **offsets).view_as(q)

    assert_gradients(device, name, attend)


@one_chip
@pytest.mark.parametrize("name", ["slopes", "scale"])
def test_compiled(device, name):
    assert_gradients(device, name, torch.compile(eager, fullgraph=True, backend="aot_eager"))


@one_chip
def test_torch_func_with_frozen_inputs(device):
    qkv = [x.detach() for x in leaves(random_qkv(1, QUERIES, KEYS, dim=64), device)]
    slopes, use = torch.tensor([0.5, 1.5], device=place(device)), CASES["slopes"][2]
    actual = torch.func.grad(lambda x: eager(*qkv, use, x).float().square().sum())(slopes)
    expected = torch.func.grad(lambda x: explicit(*map(exact, qkv), **use(x)).square().sum())
    assert_close_to_exact(actual, expected(exact(slopes)))


@one_chip
def test_a_detached_twin_adds_nothing(device, monkeypatch):
    def use(x):
        twin = x.detach()
        return {"score_mod": lambda s, b, h, i, j: s - twin[h] * x[h] * abs(i - j) / 50}

    monkeypatch.setitem(CASES, "twin", (HEADS, torch.float32, use))
    assert_gradients(device, "twin", eager)


def test_what_has_no_gradient_is_refused():
    qkv, x = leaves(random_qkv(1, 20, 20, dim=64)), torch.ones(20, requires_grad=True)
    for options, message in (
        ({"score_mod": lambda s, b, h, i, j: s + torch.floor(x[j])}, "floor.* a learned tensor"),
        (
            {"score_mod": lambda s, b, h, i, j: s + x[i // 2], "deterministic": True},
            "no deterministic gradient",
        ),
        ({"mask_mod": lambda b, h, i, j: x[j] > 0}, "a captured tensor must not require grad"),
    ):
        with fa4.simulator("sm_90a"), pytest.raises(ValueError, match=message):
            fa4.attention(*qkv, **options).sum().backward()


def test_a_broadcast_bias_takes_memory_for_itself_alone(gpu):
    q = torch.randn(16, 1024, 16, 64, device="cuda", dtype=torch.bfloat16)
    bias = torch.zeros(16, 1024, 1024, device="cuda", requires_grad=True)
    out = fa4.attention(q, q, q, bias=bias)
    # Leave too little for a gradient of each score, which would be 16 times the bias.
    torch.cuda.empty_cache()
    filler = torch.empty(
        torch.cuda.mem_get_info()[0] - 12 * bias.nbytes, dtype=torch.uint8, device="cuda"
    )
    out.backward(q)
    del filler
    torch.cuda.empty_cache()
    assert bias.grad.isfinite().all() and bias.grad.any()

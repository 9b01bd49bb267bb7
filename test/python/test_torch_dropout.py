"""Dropout with PyTorch's generator, in each of its front ends."""

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import fa4_mlir as fa4
from fa4_mlir.flash_attn import flash_attn_func, flash_attn_varlen_func
from fa4_mlir.torch import scaled_dot_product_attention
from tensors import assert_close_to_exact, capture, exact, one_chip, place

TOKENS, P = 64, 0.25


def operands(device):
    """V is the identity, so the output shows which weights stayed."""
    torch.manual_seed(0)
    q, k, dout = torch.randn(3, 2, TOKENS, 2, TOKENS)
    v = torch.eye(TOKENS)[:, None].expand_as(q)
    *qkv, dout = (x.to(place(device), torch.bfloat16).contiguous() for x in (q, k, v, dout))
    return [x.requires_grad_() for x in qkv], dout


def plain(q, k, v):
    return fa4.attention(q, k, v, dropout_p=P)


def sdpa(*qkv):
    heads_first = (x.transpose(1, 2) for x in qkv)
    return scaled_dot_product_attention(*heads_first, dropout_p=P).transpose(1, 2)


def varlen(*qkv):
    offsets = torch.arange(3, dtype=torch.int32, device=qkv[0].device) * TOKENS
    packed = (x.flatten(0, 1) for x in qkv)
    return flash_attn_varlen_func(*packed, offsets, offsets, TOKENS, TOKENS, P).view_as(qkv[0])


def assert_follows_its_own_pattern(out, gradients, qkv, dout):
    kept = exact(out).transpose(1, 2) != 0
    assert abs(kept.double().mean() - (1 - P)) < 0.02
    q, k, v = leaves = [exact(x).requires_grad_() for x in qkv]
    weights = (torch.einsum("bihd,bjhd->bhij", q, k) / 8).softmax(-1) * kept / (1 - P)
    expected = torch.einsum("bhij,bjhd->bihd", weights, v)
    assert_close_to_exact(
        [out, *gradients], [expected, *torch.autograd.grad(expected, leaves, exact(dout))]
    )


CALLS = {
    "attention": lambda: plain,
    "sdpa": lambda: sdpa,
    "flash_attn_func": lambda: lambda *qkv: flash_attn_func(*qkv, P),
    "flash_attn_varlen_func": lambda: varlen,
    "checkpoint": lambda: lambda *qkv: checkpoint(plain, *qkv, use_reentrant=False),
    "compile": lambda: torch.compile(sdpa, fullgraph=True, backend="aot_eager"),
    "compiled checkpoint": lambda: torch.compile(CALLS["checkpoint"](), fullgraph=True),
}


@one_chip
@pytest.mark.parametrize("name", CALLS)
def test_each_call_draws_from_the_generator(device, name):
    attend, (qkv, dout) = CALLS[name](), operands(device)
    torch.manual_seed(1)
    first, second = attend(*qkv), attend(*qkv)
    assert not torch.equal(first, second)
    for out in first, second:
        assert_follows_its_own_pattern(out, torch.autograd.grad(out, qkv, dout), qkv, dout)
    torch.manual_seed(1)
    assert torch.equal(attend(*qkv), first)


@one_chip
def test_calls_without_gradients_draw_anew_too(device):
    qkv, _ = operands(device)
    with torch.no_grad():
        for attend in plain, sdpa:
            assert len({attend(*qkv).float().sum().item() for _ in range(4)}) == 4


@one_chip
def test_a_seed_leaves_the_generator_alone(device):
    qkv, _ = operands(device)
    seed = torch.tensor(5, device=place(device))
    fa4.attention(*qkv, dropout_p=P, seed=5)
    assert torch.equal(*(fa4.attention(*qkv, dropout_p=P, seed=x) for x in (5, seed)))
    after = torch.rand(1, device=place(device))
    operands(device)
    assert torch.rand(1, device=place(device)) == after


@one_chip
@pytest.mark.parametrize("randomness", ["same", "different"])
def test_vmap(device, randomness):
    twice = [x.detach().expand(2, *x.shape) for x in operands(device)[0]]
    out = torch.vmap(plain, randomness=randomness)(*twice)
    assert torch.equal(*out) == (randomness == "same")


def test_each_replay_of_a_graph_draws_anew(gpu):
    qkv, dout = operands(gpu)

    def step():
        out = plain(*qkv)
        return out.detach(), torch.autograd.grad(out, qkv, dout)

    graph, (out, gradients) = capture(step)
    seen = set()
    for _ in range(3):
        graph.replay()
        assert_follows_its_own_pattern(out, gradients, qkv, dout)
        seen.add(out.float().sum().item())
    assert len(seen) == 3

"""PyTorch's autograd: as a check of the reference gradients, and through fa4.attention."""

import numpy as np
import pytest
import torch

import fa4_mlir as fa4
import gradients
from reference import BF16, gaussian, random_qkv
from serving import int32

F32 = np.float32


def leaf(x, device=None):
    """A tensor that requires grad, on a GPU if `device` is one."""
    tensor = torch.from_numpy(x.astype(np.float64)).to(getattr(torch, x.dtype.name))
    return (tensor.cuda() if hasattr(device, "torch") else tensor).requires_grad_()


def constant(x, device=None):
    return leaf(x, device).detach()


def assert_gradients(leaves, expected):
    actual = [None if x is None else x.grad.double().cpu().numpy() for x in leaves]
    actual += [None] * (len(expected) - len(actual))
    gradients.assert_close(actual, expected, gradients.BOUNDS[BF16])


@pytest.mark.parametrize("bias_shape", [(2, 4, 9, 7), (4, 1, 7), (2, 1, 9, 1), (7,)])
def test_the_reference_agrees_with_float64_autograd(bias_shape):
    qkv = random_qkv(2, 9, 7, heads=4, kv_heads=2, dim=8, dim_v=16, dtype=np.float64)
    shapes = bias_shape, 4, (2, 9, 4, 16), (2, 4, 9)
    bias, sinks, dout, dlse = (gaussian(x, np.float64, seed=n) for n, x in enumerate(shapes))
    expected = gradients.backward(
        dout,
        *qkv,
        dlse=dlse,
        bias=bias,
        sinks=sinks,
        causal=True,
        scale=0.3,
        softcap=2.0,
        score_mod=lambda score, b, h, i, j: score + np.sin(score),
    )

    q, k, v, bias, sinks = leaves = list(map(leaf, (*qkv, bias, sinks)))
    k, v = (x.repeat_interleave(2, dim=2) for x in (k, v))
    scores = 2 * torch.tanh(torch.einsum("bihd,bjhd->bhij", q, k) * 0.3 / 2) + bias
    scores = (scores + scores.sin()).masked_fill(torch.ones(9, 7).tril(-2) == 0, -torch.inf)
    logits = torch.cat([scores, sinks[:, None, None].expand(2, 4, 9, 1)], dim=-1)
    out = torch.einsum("bhij,bjhd->bihd", logits.softmax(-1)[..., :-1], v)
    torch.autograd.backward([out, logits.logsumexp(-1)], [constant(dout), constant(dlse)])
    for x, gradient in zip(leaves, expected, strict=True):
        np.testing.assert_allclose(gradient, x.grad.numpy(), rtol=0, atol=1e-8)


def test_the_reference_treats_packed_sequences_like_a_batch():
    arrays = gaussian((2, 9, 2, 128), seed=3), *random_qkv(2, 9, 7)
    options = {"bias": gaussian((9, 7), F32, seed=4), "sinks": gaussian(2, F32, seed=5)}
    offsets = {"cu_seqlens_q": int32([0, 9, 18]), "cu_seqlens_k": int32([0, 7, 14])}
    packed = gradients.backward(*map(np.concatenate, arrays), **offsets, **options)
    for a, b in zip(packed, gradients.backward(*arrays, **options), strict=True):
        np.testing.assert_allclose(a.reshape(b.shape), b)


def test_gradient_of_a_sum(device):
    """Its dout has strides of zero."""
    qkv = random_qkv(1, 140, 150)
    leaves = [leaf(x, device) for x in qkv]
    fa4.attention(*leaves).sum().backward()
    assert_gradients(leaves, gradients.backward(np.ones(qkv[0].shape), *qkv))


@pytest.mark.parametrize("uses_out", [True, False])
def test_bias_sinks_and_lse(device, uses_out):
    qkv = random_qkv(2, 70, 150, dim=64)
    shapes = (2, 70, 150), 2, (2, 2, 70)
    bias, sinks, dlse = (gaussian(shape, F32, seed=n) for n, shape in enumerate(shapes))
    # Or each head's dsinks is a sum that cancels, whose relative error says nothing.
    dlse += 1
    dout = gaussian(qkv[0].shape, seed=3) if uses_out else np.zeros_like(qkv[0])
    leaves = [leaf(x, device) for x in (*qkv, bias, sinks)]
    out, lse = fa4.attention(
        *leaves[:3], bias=leaves[3], sinks=leaves[4], out_dtype="float32", return_lse=True
    )
    loss = (lse * constant(dlse, device)).sum()
    (loss + (out * constant(dout, device)).sum() if uses_out else loss).backward()
    assert_gradients(leaves, gradients.backward(dout, *qkv, dlse=dlse, bias=bias, sinks=sinks))


def test_backward_repeats_the_forward_call(written):
    """Even after the closure has changed and the simulator's block has ended."""
    qkv, dout = random_qkv(1, 40, 50, dim=64), gaussian((1, 40, 2, 64), seed=3)
    bias, gains, factor = gaussian((40, 50), F32, seed=4), torch.tensor([1.0, 2.0]), 0.5
    leaves = list(map(leaf, qkv))
    with fa4.simulator("sm_90a"):
        out = fa4.attention(
            *leaves, bias=constant(bias), score_mod=lambda s, b, h, i, j: s * factor * gains[h]
        )
    gains, factor = torch.zeros(2), 3.0
    out.backward(constant(dout))
    expected = gradients.backward(
        dout, *qkv, bias=bias, score_mod=lambda s, b, h, i, j: s * 0.5 * (h + 1)
    )
    assert_gradients(leaves, expected._replace(dbias=None))
    assert written[-1].results == ["dq", "dk", "dv"]


def test_numpy_arrays_beside_a_tensor_that_requires_grad():
    qkv, dout = random_qkv(1, 40, 50, dim=64), gaussian((1, 40, 2, 64), seed=3)
    gains = F32([1, 2])
    options = {
        "bias": gaussian((40, 50), F32, seed=4),
        "score_mod": lambda s, b, h, i, j: s * 0.5 * gains[h],
    }
    q = leaf(qkv[0])
    with fa4.simulator("sm_90a"):
        fa4.attention(q, *qkv[1:], **options).backward(constant(dout))
    dq = gradients.backward(dout, *qkv, **options).dq
    assert_gradients([q], gradients.Gradients(dq, None, None, None, None))


def test_deterministic_algorithms(written):
    leaves = list(map(leaf, random_qkv(1, 20, 30)))
    torch.use_deterministic_algorithms(True)
    try:
        with fa4.simulator("sm_90a"):
            fa4.attention(*leaves, causal=True).sum().backward()
    finally:
        torch.use_deterministic_algorithms(False)
    assert "deterministic" in written[-1].ops[-1].attributes


def test_the_backward_pass_has_a_tile_maps_own_mask():
    q, k, v = map(leaf, random_qkv(1, 20, 30))
    mask = torch.ones(20, 30, dtype=torch.bool).tril()
    with fa4.simulator("sm_90a"):
        out = fa4.attention(q, k, v, mask=fa4.tile_map(q, k, mask=mask))
    mask[:] = True
    out.sum().backward()
    assert v.grad[0, :, 0, 0].bool().tolist() == [True] * 20 + [False] * 10


def test_no_second_derivative():
    q, k, v = map(leaf, random_qkv(1, 20, 30))
    with fa4.simulator("sm_90a"):
        (dq,) = torch.autograd.grad(fa4.attention(q, k, v).square().sum(), q, create_graph=True)
    with pytest.raises(RuntimeError, match="differentiate twice"):
        dq.sum().backward()


def test_nothing_is_recorded_without_grad_mode():
    with fa4.simulator("sm_90a"), torch.no_grad():
        assert not fa4.attention(*map(leaf, random_qkv(1, 20, 30))).requires_grad


def test_refusals_come_at_the_forward_call():
    q, k, v = map(leaf, random_qkv(1, 20, 32))
    lengths = torch.tensor([9], dtype=torch.int32)
    codes = torch.zeros(1, 32, 1, 128, dtype=torch.uint8)
    for changes, message in (
        ({"out": torch.empty_like(q)}, "out must be None"),
        ({"k": fa4.QuantizedTensor(codes, None, 1.0, "fp8")}, "k must be .* quantized"),
        ({"kv_lengths": lengths, "page_table": lengths[None]}, "page_table must be None"),
    ):
        with fa4.simulator("sm_90a"), pytest.raises(ValueError, match=message):
            fa4.attention(**{"q": q, "k": k, "v": v} | changes)

"""FlashAttention-4's functions, against the reference."""

import numpy as np
import pytest
import torch

import fa4_mlir as fa4
import gradients
import reference
from fa4_mlir.flash_attn import cute
from reference import gaussian, random_qkv
from serving import int32
from tensors import array, assert_gradients, assert_output, leaves, one_chip, tensor


@one_chip
@pytest.mark.parametrize(
    ("options", "window"),
    [
        ({"window_size": (None, -3)}, (None, -3)),
        ({"window_size": (-3, None)}, (-3, None)),
        ({"window_size": (-1, -1)}, (None, None)),
        ({"window_size": (-1, -1), "causal": True}, (None, 0)),
        ({"window_size": (4, 9), "causal": True, "softcap": None}, (4, 0)),
    ],
    ids=str,
)
def test_windows(device, options, window):
    qkv = random_qkv(1, 40, 50, dim=64)
    out, lse = cute.flash_attn_func(*(tensor(x, device) for x in qkv), **options)
    assert_output(out, reference.attention(*qkv, window=window)[0])
    assert lse is None


@one_chip
def test_padded_sequences_and_sinks_with_gradients(device):
    qkv, dout = random_qkv(2, 30, 50, dim=64), gaussian((2, 30, 2, 64), seed=3)
    sinks, queries, keys = gaussian(2, seed=4), int32([30, 11]), int32([41, 50])
    inputs = leaves([*qkv, sinks], device)
    out, lse = cute.flash_attn_varlen_func(
        *inputs[:3],
        seqused_q=tensor(queries, device),
        seqused_k=tensor(keys, device),
        causal=True,
        learnable_sink=inputs[3],
    )
    dq, dk, dv, dsinks = torch.autograd.grad(out, inputs, tensor(dout, device))

    used = np.arange(30) < queries[:, None]
    meaning = {"cu_seqlens_q": [0, 30, 41], "kv_lengths": keys, "causal": True, "sinks": sinks}
    results = array(out)[used], array(lse).swapaxes(1, 2)[used].T
    reference.assert_close(results, reference.attention(qkv[0][used], *qkv[1:], **meaning))
    expected = gradients.backward(dout[used], qkv[0][used], *qkv[1:], **meaning)
    actual = array(dq)[used], array(dk), array(dv), None, array(dsinks)
    gradients.assert_close(actual, expected, gradients.BOUNDS[reference.BF16])
    assert dsinks.dtype == torch.bfloat16


@one_chip
def test_unused_queries_over_pages(device):
    (q, _, _), (_, k, v) = random_qkv(2, 3, 1, dim=64), random_qkv(4, 1, 16, dim=64)
    table, lengths = int32([[3, 0], [1, 2]]), int32([30, 7])
    indices = {"page_table": table, "seqused_k": lengths, "seqused_q": int32([1, 3])}
    out, _ = cute.flash_attn_varlen_func(
        *(tensor(x, device) for x in (q, k, v)),
        causal=True,
        **{name: tensor(x, device) for name, x in indices.items()},
    )
    meaning = {"cu_seqlens_q": [0, 1, 4], "page_table": table, "kv_lengths": lengths}
    expected, _ = reference.attention(np.r_[q[0, :1], q[1]], k, v, causal=True, **meaning)
    assert_output(torch.cat([out[0, :1], out[1]]), expected)
    assert not out[0, 1:].any()


@one_chip
def test_sparse_latent_attention_with_gradients(device):
    q, k, _ = random_qkv(1, 3, 40, heads=4, dim=320)
    dout, chosen = gaussian((1, 3, 4, 256), seed=3), int32([[[5, 39, 7], [0, -1, 1], [8, 9, 2]]])
    inputs = leaves([q[..., 256:], k[..., 256:], k[..., :256], q[..., :256]], device)
    out, lse = cute.flash_attn_func(*inputs, tensor(chosen, device))
    expected = reference.attention(q, k, k[..., :256], key_indices=chosen)
    reference.assert_close((array(out), array(lse).swapaxes(1, 2)), expected)
    dq, dk, dv, dqv = torch.autograd.grad(out, inputs, tensor(dout, device))
    wanted = gradients.backward(dout, q, k, k[..., :256], key_indices=chosen)
    assert_gradients(
        [torch.cat([dqv, dq], -1), dk, dv],
        wanted._replace(dk=wanted.dk[..., 256:], dv=wanted.dk[..., :256] + wanted.dv),
    )


@pytest.mark.parametrize("name", ["score_mod", "mask_mod", "block_sparse_tensors"])
@pytest.mark.parametrize("function", [cute.flash_attn_func, cute.flash_attn_varlen_func])
def test_what_is_written_for_cute_is_refused(function, name):
    with fa4.simulator("sm_90a"), pytest.raises(ValueError, match=f"{name} must be None"):
        function(*map(tensor, random_qkv(1, 2, 24, dim=64)), **{name: max})

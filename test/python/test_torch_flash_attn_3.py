"""FlashAttention-3's functions, and the keywords of engines, against the reference."""

import numpy as np
import pytest
import torch

import fa4_mlir as fa4
import gradients
import reference
from fa4_mlir import flash_attn_interface as fa3
from reference import BF16, E4M3, gaussian, random_qkv
from serving import int32
from tensors import array, assert_gradients, assert_output, leaves, one_chip, tensor


def put(device, **arrays):
    return {name: tensor(x, device) for name, x in arrays.items()}


@one_chip
@pytest.mark.parametrize(("queries", "causal"), [(150, True), (260, False)])
def test_chunks(device, queries, causal):
    qkv = random_qkv(1, queries, 200, dim=64)
    positions = np.arange(queries)[:, None] + 200 - queries
    mask = positions // 70 == np.arange(200) // 70
    inputs = (tensor(x, device) for x in qkv)
    results = fa3.flash_attn_func(
        *inputs, None, causal, attention_chunk=70, num_splits=3, pack_gqa=True, return_attn_probs=1
    )
    expected = reference.attention(*qkv, causal=causal, mask=mask)
    reference.assert_close(tuple(map(array, results)), expected)


@one_chip
@pytest.mark.parametrize("dim", [64, 48])
def test_fp8_with_descales(device, dim):
    qkv = [x.astype(E4M3).astype(BF16) for x in random_qkv(2, 40, 50, dim=dim)]
    descales = {f"{x}_descale": np.float32([[0.5], [n + 0.25]]) for n, x in enumerate("qkv")}
    inputs = [tensor(x, device).to(torch.float8_e4m3fn).requires_grad_() for x in qkv]
    out = fa3.flash_attn_func(*inputs, **put(device, **descales))
    assert out.dtype == torch.bfloat16
    expected, _ = reference.attention(*qkv, **descales)
    reference.assert_output_close(array(out), expected, reference.FP8_P_BOUND)
    with pytest.raises(ValueError, match="no gradient in FP8"):
        out.sum().backward()


@one_chip
def test_unused_queries_and_keys_with_gradients(device):
    qkv, dout = [x[0] for x in random_qkv(1, 45, 70, dim=64)], gaussian((45, 2, 64), seed=3)
    queries, keys = np.r_[0:12, 20:45], np.r_[0:40, 40:61]
    used = [x[rows] for x, rows in zip(qkv, (queries, keys, keys), strict=True)]
    qkv[0][12:20] = qkv[1][61:] = qkv[2][61:] = np.nan
    inputs = leaves(qkv, device)
    indices = put(
        device,
        cu_seqlens_q=int32([0, 20, 45]),
        cu_seqlens_k=int32([0, 40, 70]),
        seqused_q=int32([12, 99]),
        seqused_k=int32([40, 21]),
    )
    out = fa3.flash_attn_varlen_func(*inputs, causal=True, **indices)
    meaning = {"cu_seqlens_q": [0, 12, 37], "cu_seqlens_k": [0, 40, 61], "causal": True}
    assert_output(out[queries], reference.attention(*used, **meaning)[0])
    dq, dk, dv = torch.autograd.grad(out, inputs, tensor(dout, device))
    expected = gradients.backward(dout[queries], *used, **meaning)
    assert_gradients([dq[queries], dk[keys], dv[keys]], expected)
    assert not (out[12:20].any() or dq[12:20].any() or dk[61:].any())


@one_chip
def test_heads_that_are_packed_together(device):
    qkv = random_qkv(1, 40, 40, dim=64)
    packed = tensor(np.concatenate(qkv, 2), device)
    out = fa3.flash_attn_qkvpacked_func(packed, causal=True, num_heads_q=2, sm_margin=8)
    assert_output(out, reference.attention(*qkv, causal=True)[0])


@one_chip
@pytest.mark.parametrize("compile", [False, True])
def test_a_call_of_vllms(device, compile):
    q, (_, k, v) = gaussian((5, 2, 64), seed=3), random_qkv(4, 1, 16, dim=64)
    starts, lengths, table = int32([0, 4, 5]), int32([30, 7]), int32([[3, 0], [1, 2]])
    sinks, out = gaussian(2, seed=4), tensor(np.zeros_like(q), device)
    ignored = tensor(np.float32(3 * np.ones((2, 1))), device)
    function = fa3.flash_attn_varlen_func
    if compile:
        function = torch.compile(function, fullgraph=True, backend="aot_eager")
    given = put(device, cu_seqlens_q=starts, seqused_k=lengths, block_table=table, s_aux=sinks)
    result, lse = function(
        **put(device, q=q, k=k, v=v),
        **given,
        **dict.fromkeys(("q_descale", "k_descale", "v_descale"), ignored),
        out=out,
        max_seqlen_q=4,
        max_seqlen_k=30,
        causal=True,
        alibi_slopes=None,
        window_size=[9, 0],
        softcap=0,
        scheduler_metadata=fa3.get_scheduler_metadata(2, 4, 30, 2, 1, 64, given["seqused_k"]),
        fa_version=3,
        num_splits=0,
        cp_world_size=1,
        mask_mod=None,
        return_softmax_lse=True,
    )
    meaning = {"cu_seqlens_q": starts, "kv_lengths": lengths, "page_table": table}
    expected = reference.attention(q, k, v, window=(9, 0), sinks=sinks, **meaning)
    reference.assert_close((array(out), array(lse)), expected)
    assert result.data_ptr() == out.data_ptr()


@one_chip
@pytest.mark.parametrize("only_qv", [False, True])
def test_a_latent_call_of_sglangs_reads_the_cache_in_place(device, only_qv, passed_addresses):
    q, cache = gaussian((3, 4, 320), seed=0), gaussian((40, 1, 1, 320), seed=1)
    table = int32(np.random.default_rng(0).permutation(40).reshape(2, 20))
    indices = {"page_table": table, "cu_seqlens_q": int32([0, 1, 3])}
    query, rows = tensor(q, device), tensor(cache, device)
    out = fa3.flash_attn_with_kvcache(
        q=query[..., 256:],
        k_cache=None if only_qv else rows[..., 256:],
        v_cache=rows[..., :256],
        qv=query[..., :256],
        **put(device, cache_seqlens=int32([20, 9]), cu_seqlens_k_new=int32([0, 20, 29]), **indices),
        max_seqlen_q=2,
        causal=True,
        sinks=None,
        only_qv=only_qv,
        ver=3,
    )
    key = slice(256 if only_qv else 320)
    operands = q[..., key], cache[..., key], cache[..., :256]
    expected, _ = reference.attention(*operands, causal=True, kv_lengths=[20, 9], **indices)
    assert_output(out, expected)
    assert rows.data_ptr() in passed_addresses


@one_chip
def test_one_split_over_a_cache_is_batch_invariant(device):
    q, k, v = (tensor(x, device) for x in random_qkv(1, 150, 150, dim=64))
    whole = fa3.flash_attn_with_kvcache(q, k, v, causal=True, num_splits=1)
    last = fa3.flash_attn_with_kvcache(q[:, -1:], k, v, causal=True, num_splits=1)
    assert torch.equal(last, whole[:, -1:])


@one_chip
def test_a_sequence_without_new_tokens_may_share_a_row(device):
    (q, k, v), (_, *caches) = random_qkv(2, 1, 1, dim=64), random_qkv(1, 1, 16, dim=64, seed=1)
    indices = {"cache_batch_idx": [0, 0], "cache_seqlens": [5, 3], "cu_seqlens_k_new": [0, 1, 1]}
    out = fa3.flash_attn_with_kvcache(
        *(tensor(x, device) for x in (q, *caches, k[0], v[0])),
        **put(device, **{name: int32(x) for name, x in indices.items()}),
    )
    caches[0][0, 5], caches[1][0, 5] = k[0, 0], v[0, 0]
    assert_output(out, reference.attention(q, *(x[[0, 0]] for x in caches), kv_lengths=[6, 3])[0])


def test_unused_queries_hide_no_wrong_batch():
    q, k = tensor(gaussian((2, 3, 2, 64), seed=0)), tensor(gaussian((1, 16, 1, 64), seed=1))
    with pytest.raises(ValueError, match="k's batch must be 2"):
        fa3.flash_attn_varlen_func(q, k, k, None, seqused_q=tensor(int32([1, 2])))


@one_chip
def test_combine(device):
    outs, lses = gaussian((5, 2, 7, 3, 64), np.float32, seed=0), gaussian((5, 2, 7, 3), "f", seed=1)
    lses[2:, 0] = -np.inf
    out, lse = fa3.flash_attn_combine(tensor(outs, device), tensor(lses, device))
    expected_lse = np.logaddexp.reduce(lses.astype(np.float64))
    expected = (np.exp(lses - expected_lse)[..., None] * outs).sum(0)
    np.testing.assert_allclose(array(lse), expected_lse, atol=1e-5)
    np.testing.assert_allclose(array(out), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"cp_world_size": 2}, ValueError, "cp_world_size must be 1"),
        ({"output_scale": torch.ones(())}, ValueError, "output_scale must be None"),
        ({"score_mod": max}, ValueError, "pass fa4.attention a Python score_mod"),
        ({"only_qv": True}, ValueError, "qv must be given"),
        ({"casual": True}, TypeError, "unexpected keyword argument 'casual'"),
        ({"qv": torch.ones(1, 2, 2, 32)}, ValueError, r"qv must have shape \(1, 2, 2, 64\)"),
        ({"sinks": [0.0, 0.0]}, TypeError, "the sinks must be a tensor of floats"),
    ],
    ids=str,
)
def test_refusals(options, error, message):
    with fa4.simulator("sm_90a"), pytest.raises(error, match=message):
        fa3.flash_attn_func(*map(tensor, random_qkv(1, 2, 24, dim=64)), **options)

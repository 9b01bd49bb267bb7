"""Bad arguments of the serving functions are refused on the host."""

import re

import numpy as np
import pytest

import fa4_mlir as fa4
from reference import BF16, F16


def zeros(*shape, dtype=BF16):
    return np.zeros(shape, dtype)


def ints(*shape):
    return zeros(*shape, dtype="i4")


def fp4(*outer, **options):
    codes, scales = (zeros(*outer, n, dtype="u1") for n in (32, 4))
    return fa4.QuantizedTensor(codes, scales, None, "nvfp4", **options)


def refused(error, message, function, **arguments):
    with fa4.simulator("sm_90a"), pytest.raises(error, match=re.escape(message)):
        function(**arguments)


CACHE, MISALIGNED = zeros(5, 16, 2, 64), zeros(5, 16, 2, 72)[..., 1:65]
PAGED = {
    "q": zeros(3, 2, 4, 64),
    "k": CACHE,
    "v": CACHE,
    "kv_lengths": ints(3),
    "page_table": ints(3, 2),
}
PACKED_K = {"k": CACHE[0], "v": CACHE[0], "page_table": None, "cu_seqlens_k": ints(4)}
PACKED_Q = {"q": zeros(9, 4, 64), "cu_seqlens_q": ints(4)}
DENSE_K = {"k": CACHE[:3], "v": CACHE[:3], "page_table": None}
OFFSET_CACHE, DESCALE = fp4(5, 16, 2, offset=zeros(2, 64, dtype="f4")), zeros(3, 2, dtype="f4")
PER_BATCH_OFFSET = fp4(3, 16, 2, offset=zeros(3, 2, 64, dtype="f4"))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"kv_lengths": [1, 2, 3]}, TypeError, "kv_lengths must be a NumPy array"),
        ({"kv_lengths": zeros(3, dtype="i8")}, TypeError, "kv_lengths must be int32, got int64"),
        ({"page_table": zeros(3, 2, dtype="u4")}, TypeError, "must be int32, got uint32"),
        (
            {"kv_lengths": ints(3, 1)},
            ValueError,
            "kv_lengths must have rank 1, [batch], got shape (3, 1)",
        ),
        ({"kv_lengths": None}, ValueError, "kv_lengths must be given with a page_table"),
        ({"page_table": ints(2, 2)}, ValueError, "page_table's batch must be 3 as in q, got 2"),
        ({"page_table": ints(3)}, ValueError, "page_table must have rank 2, [batch, max_pages]"),
        ({"cu_seqlens_k": ints(4)}, ValueError, "cu_seqlens_k must be None with a page_table"),
        ({"cu_seqlens_q": ints(4)}, ValueError, "q must have rank 3, [query_tokens, heads, dim]"),
        (
            PACKED_Q | {"cu_seqlens_q": ints(0)},
            ValueError,
            "cu_seqlens_q's batch + 1 must be positive, got 0",
        ),
        (PACKED_Q | {"cu_seqlens_q": ints(3)}, ValueError, "must be 4 as in kv_lengths, got 3"),
        (PACKED_K | {"cu_seqlens_k": ints(3)}, ValueError, "cu_seqlens_k's batch + 1 must be 4"),
        (PACKED_K | {"v": CACHE[0, 1:]}, ValueError, "v's key_tokens must be 16 as in k, got 15"),
        ({"v": CACHE[1:]}, ValueError, "v's pages must be 5 as in k, got 4"),
        (
            {"k": CACHE[..., :32]},
            ValueError,
            "k's dim must be 64 as in q, got 32 in shape (5, 16, 2, 32)",
        ),
        (dict.fromkeys("kv", CACHE[:, :0]), ValueError, "k's page_size must be at least 1"),
        ({"v": MISALIGNED}, ValueError, "v must be aligned to 16 bytes, got address"),
        ({"qk_format": "nvfp4"}, ValueError, "qk_format must be None for a paged 16-bit k"),
        (
            DENSE_K | {"qk_format": "fp8", "calibrate": False},
            ValueError,
            "calibrate must be True for fp8 if q or k has unused rows",
        ),
        (
            {"k": PER_BATCH_OFFSET, "v": CACHE[:3]},
            ValueError,
            "k's offset must be [kv_heads, dim] if k is paged",
        ),
        (
            DENSE_K | PACKED_Q | {"k": PER_BATCH_OFFSET},
            ValueError,
            "or q or k is packed, got shape (3, 2, 64)",
        ),
        (
            DENSE_K | {"v": fp4(3, 16, 2, scale_layout="interleaved")},
            ValueError,
            "v must have row_major scales unless it is a paged cache",
        ),
        ({"num_splits": 0}, ValueError, "num_splits must be from 1 to 1024, got 0"),
        ({"num_splits": 1025}, ValueError, "num_splits must be from 1 to 1024, got 1025"),
        ({"num_splits": True}, TypeError, "num_splits must be an int, got bool"),
        ({"batch_invariant": "yes"}, TypeError, "batch_invariant must be a bool"),
        (PACKED_Q | {"max_seqlen_q": -1}, ValueError, "max_seqlen_q must be at least 0, got -1"),
        ({"max_seqlen_k": 2.0}, TypeError, "max_seqlen_k must be an int, got float"),
        ({"k": OFFSET_CACHE, "q_descale": DESCALE}, ValueError, "q_descale must be None if k has"),
        ({"k": OFFSET_CACHE, "k_descale": DESCALE}, ValueError, "k_descale must be None if k has"),
        ({"l2_order": 1}, TypeError, "l2_order must be a bool, got int"),
    ],
)
def test_attention(change, error, message):
    refused(error, message, fa4.attention, **PAGED | change)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"slots": zeros(3, dtype="i8")}, TypeError, "slots must be int32, got int64"),
        ({"slots": ints(4)}, ValueError, "the tokens of slots must be 3 as in k, got 4"),
        ({"k": zeros(3, 2, 64, dtype=F16)}, TypeError, "k must be bfloat16 like k_cache, got f"),
        ({"v": ints(3, 2, 64)}, TypeError, "v must be bfloat16, float16 or float32, got int32"),
        ({"v": fp4(3, 2)}, TypeError, "v must be a NumPy array"),
        ({"k_cache": CACHE.astype("f4")}, TypeError, "float16 or quantized, got float32"),
        ({"k_cache": CACHE[0]}, ValueError, "k_cache must have rank 4"),
        ({"k": zeros(3, 1, 64)}, ValueError, "k_cache's heads must be 1 as in k, got 2"),
        ({"v": zeros(4, 2, 64)}, ValueError, "the tokens of slots must be 4 as in v, got 3"),
        ({"v_cache": fp4(4, 16, 2)}, ValueError, "page size and heads, (5, 16, 2), got shape (4,"),
        ({"k_cache": MISALIGNED}, ValueError, "k_cache must be aligned to 16 bytes"),
        ({"k_cache": np.broadcast_to(CACHE, CACHE.shape)}, ValueError, "k_cache must be writable"),
        ({"v_cache": PER_BATCH_OFFSET}, ValueError, "v_cache must have no offset"),
    ],
)
def test_append(change, error, message):
    good = {"k_cache": CACHE, "v_cache": fp4(5, 16, 2), "slots": ints(3)}
    refused(error, message, fa4.append, **good | dict.fromkeys("kv", zeros(3, 2, 64)) | change)


OUT, LSE = zeros(1, 3, 2, 64), zeros(1, 2, 3, dtype="f4")


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"outs": []}, ValueError, "outs must have at least one part, got an empty list"),
        ({"outs": [OUT, None]}, TypeError, "outs[1] must be a NumPy array"),
        ({"outs": [OUT, OUT[:, 1:]]}, ValueError, "outs[1] must have outs[0]'s shape"),
        ({"outs": [OUT, OUT.astype(F16)]}, TypeError, "outs[1] must be a bfloat16 ndarray like"),
        ({"outs": OUT[0]}, ValueError, "outs must have rank 5, [parts, batch, queries, heads"),
        ({"outs": [OUT[..., :4]] * 2}, ValueError, "dim of outs must be a multiple of 8 up to 576"),
        ({"lses": [LSE]}, ValueError, "the parts of lses must be 2 as in outs, got 1"),
        ({"lses": [LSE.astype("f8")] * 2}, TypeError, "lses must be float32, got float64"),
        ({"out_dtype": "int8"}, TypeError, "out_dtype must be bfloat16, float16 or float32"),
    ],
)
def test_merge(change, error, message):
    refused(error, message, fa4.merge, **{"outs": [OUT] * 2, "lses": [LSE] * 2} | change)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"heads": 0}, ValueError, "heads must be at least 1, got 0"),
        ({"k_format": "fp4"}, ValueError, "k_format must be one of nvfp4"),
        ({"v_format": "mxfp4", "dim_v": 48}, ValueError, "v's last axis must be a multiple of 32"),
        ({"v_scale_layout": "interleaved"}, ValueError, "must be row_major unless v has a format"),
        ({"k_offset": True}, ValueError, "k_offset must be False unless k has a format"),
        ({"page_size": 0}, ValueError, "size must be at least 1"),
        ({"page_size": 16, "packed_k": True}, ValueError, "cu_seqlens_k must be None with a page"),
        ({"append": True, "packed_k": True}, ValueError, "append must be False for a packed k"),
        ({"queries": 1}, TypeError, "queries must be a list of counts, got int"),
        ({"device": "cuda"}, TypeError, "device must be an int, got str"),
        ({"casual": True}, TypeError, "unexpected keyword argument 'casual'"),
    ],
)
def test_precompile(change, error, message):
    refused(error, message, fa4.precompile, **{"heads": 2, "dim": 64} | change)


def test_scale_layout():
    with pytest.raises(ValueError, match="must be row_major or interleaved, got 'swizzled'"):
        fp4(5, 16, 2, scale_layout="swizzled")
    with pytest.raises(ValueError, match=r"page_size that is a multiple of 4, got .*\[5, 6, "):
        fp4(5, 6, 2, scale_layout="interleaved")
    with pytest.raises(ValueError, match="scale_layout must be row_major without scales"):
        fa4.QuantizedTensor(CACHE.view("u1"), None, None, "fp8", scale_layout="interleaved")


def test_settings():
    refused(TypeError, "allow_compile must be a bool or None", fa4.settings, allow_compile=0)

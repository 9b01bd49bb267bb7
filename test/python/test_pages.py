"""Pages that are too short, or too odd, for TMA to load them whole."""

import pytest

import serving
from serving import dense, operands, packed, paged


@pytest.mark.parametrize("page_size", [1, 3, 8, 24, 48])
def test_prefill_and_decode(device, page_size):
    queries, keys = packed([1, 140, 0, 17], "cu_seqlens_q"), paged([333, 150, 20, 70], page_size)
    serving.check(device, queries, keys, causal=True)


@pytest.mark.parametrize("format", [None, "nvfp4", "mxfp8", "fp8"])
@pytest.mark.parametrize("queries", [1, 70])
def test_pages_of_one_in_each_format(device, format, queries):
    serving.check(device, dense(3, queries), paged([300, 0, 129], 1), (format, format))


@pytest.mark.parametrize("dim,dim_v", [(72, 72), (192, 128), (192, 192), (256, 256)])
def test_other_dims(device, dim, dim_v):
    queries, keys = packed([2, 90], "cu_seqlens_q"), paged([170, 100], 1)
    qkv = operands(queries, keys, dim=dim, dim_v=dim_v)
    device.check(*qkv, **queries.keywords, **keys.keywords, causal=True)


@pytest.mark.parametrize("page_size", [1, 3])
@pytest.mark.parametrize("hint", [1, None])
def test_pages_out_of_range_hide_their_keys(device, page_size, hint):
    queries, keys = packed([90, 3, 1], "cu_seqlens_q"), paged([200, 150, 20], page_size)
    table = keys.keywords["page_table"]
    table[0, [0, 5, 41]], table[1, 33], table[2] = (-1, len(keys.used), -7), 2**31 - 1, -(2**31)
    out, _ = serving.check(device, queries, keys, causal=True, max_seqlen_q=hint)
    assert not out[-1].any()

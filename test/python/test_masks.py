"""Windows, mask tensors, mask_mod, and the examples."""

from pathlib import Path

import numpy as np
import pytest

import fa4_mlir as fa4
import reference
import serving
import variants
from reference import BF16, BOUNDS, random_qkv
from serving import dense, int32, operands, packed, padded, paged
from test_cases import needles

EXAMPLES = Path(__file__).parents[2] / "examples"
DECODE_AND_PREFILL = pytest.mark.parametrize("queries", [1, 150])
WINDOW = 100, 30


def document_ids(*sequences):
    """Each sequence is a list of the lengths of its documents."""
    return int32([np.repeat(range(len(lengths)), lengths) for lengths in sequences])


VARIANTS = {
    "alibi": variants.alibi(np.float32([1 / 4, 1 / 64])),
    "softcap": variants.softcap(2.0),
    "prefix_lm": variants.prefix_lm(int32([37, 256])),
    "documents": variants.documents(document_ids([1, 127, 262], [270, 100, 20])),
    "window_with_sink_tokens": variants.window_with_sink_tokens(70, 4),
    "neighbourhood": variants.neighbourhood(26, 2),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_example(device, name):
    device.check(*random_qkv(2, 390, 390), **VARIANTS[name])


def test_examples_decode_as_they_prefill(device):
    keywords = VARIANTS["alibi"] | VARIANTS["window_with_sink_tokens"]
    q, k, v = random_qkv(2, 390, 390)
    out, lse = reference.attention(q, k, v, **keywords)
    last = device.attention(q[:, -3:], k, v, **keywords)
    reference.assert_close(last, (out[:, -3:], lse[..., -3:]))


@pytest.mark.parametrize(
    ("name", "array"),
    [("alibi", np.geomspace(1, 1 / 256, 32, dtype="f4")), ("documents", document_ids([9, 1, 30]))],
    ids=["alibi", "documents"],
)
def test_mlir_example(device, name, array):
    module = fa4.compile((EXAMPLES / f"{name}.mlir").read_text(), chip=device.chip)
    qkv = random_qkv(1, 40, 40, heads=32, kv_heads=8)
    out = device.get(module[name](*map(device.put, (*qkv, array))))
    expected, _ = reference.attention(*qkv, **getattr(variants, name)(array))
    reference.assert_output_close(out, expected, BOUNDS[BF16])


@pytest.mark.parametrize(
    "options",
    [
        {"window": (128, None), "causal": True},
        {"window": (None, 0), "align": "top_left"},
        {"window": (0, 200), "align": "top_left", "causal": True},
    ],
    ids=["sliding", "top_left", "diagonal"],
)
def test_windows_align_by_each_sequence(device, options):
    queries = packed([1, 200, 0, 16, 150, 5], "cu_seqlens_q")
    serving.check(device, queries, paged([400, 330, 20, 140, 60, 2], 16), **options)


def test_top_left_causal_mask(device):
    for lengths in (150, 300), (300, 150):
        device.check(*random_qkv(1, *lengths), causal=True, align="top_left")


@pytest.mark.parametrize("queries", [16, 270, 400])
@pytest.mark.parametrize("ahead", [-WINDOW[0] - 1, -WINDOW[0], WINDOW[1], WINDOW[1] + 1])
def test_needle_on_each_side_of_a_window_boundary(device, queries, ahead):
    targets = (np.arange(400 - queries, 400) + ahead).clip(0, 399)
    q, k, v = needles(400, targets)
    out, lse = device.check(q, k, v, window=WINDOW)
    distances = targets - np.arange(400 - queries, 400)
    seen = (-WINDOW[0] <= distances) & (distances <= WINDOW[1])
    np.testing.assert_array_equal(lse[0, 0] > 30, seen)
    needle_values = reference.values(v[:, targets[seen]])
    reference.assert_output_close(out[:, seen, :1], needle_values, BOUNDS[BF16])


@pytest.mark.parametrize("queries", [16, 150])
def test_keys_before_a_window_are_never_loaded(device, queries):
    q, k, v = random_qkv(1, queries, 800)
    expected = reference.attention(q, k, v, window=WINDOW)
    k[:, :512] = v[:, :512] = np.nan
    reference.assert_close(device.attention(q, k, v, window=WINDOW), expected)


def affine_gaps(hidden_rows, queries, keys):
    """Hides the keys from 256 to 512, and each sequence's `(start, end)` of rows."""
    starts, ends = int32(hidden_rows).reshape(-1, 2).T
    return lambda b, h, i, j: ((j < 256) | (j >= 512)) & ((i < starts[b]) | (i >= ends[b]))


def data_gaps(hidden_rows, queries, keys):
    """The same, from tables."""
    starts, ends = int32(hidden_rows).reshape(-1, 2).T[..., None]
    live_rows = (np.arange(queries) < starts) | (np.arange(queries) >= ends)
    live_keys = np.arange(keys) // 256 != 1
    return lambda b, h, i, j: live_rows[b, i] & live_keys[j]


AFFINE_AND_DATA = pytest.mark.parametrize("gaps", [affine_gaps, data_gaps])


@AFFINE_AND_DATA
@pytest.mark.parametrize("tile", [128, 192, 256])
def test_wholly_masked_query_tiles_between_live_ones(device, gaps, tile):
    repeats_to_outnumber_sms = 1 if hasattr(device, "simulator") else 12
    hidden_rows = [(tile, tile + count * tile) for count in (1, 2, 3)] * repeats_to_outnumber_sms
    lengths = 4 * tile + 10, 60
    qkv = random_qkv(len(hidden_rows), *lengths)
    out, lse = device.check(*qkv, mask_mod=gaps(hidden_rows, *lengths))
    for b, (start, end) in enumerate(hidden_rows):
        assert not out[b, start:end].any()
        assert np.isneginf(lse[b, :, start:end]).all()


@AFFINE_AND_DATA
@DECODE_AND_PREFILL
def test_empty_tiles_are_never_loaded(device, gaps, queries):
    q, k, v = random_qkv(3, queries, 600)
    mask_mod = gaps([(0, 0), (0, queries), (5, 9)], queries, 600)
    expected = reference.attention(q, k, v, mask_mod=mask_mod)
    k[:, 256:512] = v[:, 256:512] = q[1] = k[1] = v[1] = np.nan
    reference.assert_close(device.attention(q, k, v, mask_mod=mask_mod), expected)


@AFFINE_AND_DATA
@pytest.mark.parametrize("shape", [(0, 20, 20), (2, 0, 20), (2, 20, 0), (2, 1, 0)], ids=str)
def test_no_sequences_queries_or_keys(device, gaps, shape):
    batch, *lengths = shape
    out, lse = device.check(*random_qkv(*shape), mask_mod=gaps([(0, 0)] * batch, *lengths))
    assert not out.any()
    assert np.isneginf(lse).all()


@DECODE_AND_PREFILL
def test_a_mask_reads_false_beyond_its_tensors(device, queries):
    """The simulator faults on any read outside a tensor."""
    mask_mod = data_gaps([(0, 0)], min(queries, 70), 77)
    out, _ = device.check(*random_qkv(2, queries, 300), mask_mod=mask_mod)
    assert not out[0, 70:].any()
    assert not out[1].any()


@AFFINE_AND_DATA
def test_new_captured_tensors_compile_nothing(device, gaps):
    qkv = random_qkv(2, 150, 140)
    device.check(*qkv, mask_mod=gaps([(0, 130), (3, 9)], 150, 140))
    with fa4.settings(allow_compile=False):
        device.check(*qkv, mask_mod=gaps([(128, 150), (0, 0)], 150, 140))


def test_each_call_classifies_the_current_contents(device):
    qkv = random_qkv(2, 390, 390)
    ids = device.put(document_ids([128, 262], [256, 134]))
    on_device, keywords = list(map(device.put, qkv)), variants.documents(ids)
    fa4.attention(*on_device, return_lse=True, **keywords)

    new_ids = document_ids([390], [5, 385])
    ids[:] = device.put(new_ids)
    with fa4.settings(allow_compile=False):
        results = fa4.attention(*on_device, return_lse=True, **keywords)
    expected = reference.attention(*qkv, **variants.documents(new_ids))
    reference.assert_close(list(map(device.get, results)), expected)


def test_decode_with_a_window_for_each_head_of_a_group(device):
    reach = int32([0, 700, 64, 1, 300, 128, 5, 129, 40, 2, 500, 63, 200, 9])

    def mask_mod(b, h, i, j):
        return abs(i + fa4.query_offset(b) - j) <= reach[h]

    keys = padded([700, 2, 333], 700)
    qkv = operands(dense(3, 3), keys, heads=14, kv_heads=2)
    device.check(*qkv, **keys.keywords, mask_mod=mask_mod, num_splits=3)


def test_decode_with_blocks_chosen_for_each_head_of_a_group(device):
    chosen = np.random.default_rng(0).random((2, 8, 12)) < 0.2
    keys = paged([700, 333], 32)
    qkv = operands(dense(2, 1), keys, ("nvfp4", "nvfp4"), heads=8, kv_heads=2)
    device.check(*qkv, **keys.keywords, mask_mod=lambda b, h, i, j: chosen[b, h, j // 64])


def test_a_mask_tensor_is_indexed_within_packed_sequences(device):
    queries = packed([1, 150, 0, 16, 40], "cu_seqlens_q", before=2, after=3)
    keys = packed([300, 200, 20, 70, 0], "cu_seqlens_k", before=5)
    mask = np.random.default_rng(0).random((5, 4, 150, 300)) < 0.7
    mask[:, :2, :, :128] = False
    serving.check(device, queries, keys, mask=mask, causal=True)


def test_every_kind_of_mask_combines_by_and_over_split_keys(device):
    mask = np.random.default_rng(0).random((200, 600)) < 0.8
    masks = {"causal": True, "window": (300, 50), "mask": mask}
    qkv = random_qkv(1, 200, 600)
    device.check(*qkv, **masks, mask_mod=lambda b, h, i, j: (i + j + h) % 3 != 0, num_splits=3)


def solver_limits():
    wide, extreme = np.int64([150_000_001, 2**63 - 1]), int32([2**31 - 1, -(2**31)])
    return {
        "the key cancels": lambda b, h, i, j: j <= (i + j - j) // 2,
        "int64": lambda b, h, i, j: (j * 1_000_000 < wide[h]) & (j <= wide[1 + b]),
        "int32": lambda b, h, i, j: (j - i < extreme[h]) | (i - j > extreme[1 - h]),
        "zero divisor": lambda b, h, i, j: (h == 0) | (j % h == 0),
        "many ranges": lambda b, h, i, j: (j <= i) ^ (j < 140) ^ (i > 200) ^ (3 * j > i),
    }


@pytest.mark.parametrize("name", solver_limits())
def test_masks_at_the_limits_of_the_solver(device, name):
    mask_mod = solver_limits()[name]
    with np.errstate(divide="ignore"):
        device.check(*random_qkv(queries=270, keys=300, dim=64), mask_mod=mask_mod)

"""The same as decompose_on_cpu.py, for ops with index operands and for merge."""

import numpy as np
import pytest

import calibrated
import reference
from decompose_on_cpu import attention
from programs import BF16, E2M1, Program, tensor_type

HEADS, KV_HEADS, DIM, PAGE = 4, 2, 32, 16


def ints(values) -> np.ndarray:
    return np.array(values, np.int32)


def tokens(*outer: int, heads: int = KV_HEADS, seed: int) -> np.ndarray:
    return reference.gaussian((*outer, heads, DIM), seed=seed)


def nans(*outer: int, heads: int = KV_HEADS) -> np.ndarray:
    return np.full((*outer, heads, DIM), np.nan, BF16)


def add_attention(program, q, k, v, attributes="", **keywords):
    """Every length is dynamic."""
    kept = 1 if "page_table" in keywords else k.ndim - 2
    operands = [
        program.constant(q, q.ndim - 2),
        program.constant(k, kept),
        program.constant(v, kept),
    ]
    batch = ["?"] * (q.ndim - 3)
    types = tensor_type([*batch, "?", HEADS, DIM], "f32"), tensor_type([*batch, HEADS, "?"], "f32")
    extras = {
        name: program.constant(x, x.ndim * (x.dtype == np.int32)) for name, x in keywords.items()
    }
    return program.fa4("attention", operands, *types, attributes=attributes, **extras)


def attend(*arguments, **keywords) -> list[np.ndarray]:
    program = Program()
    return program.run(*add_attention(program, *arguments, **keywords))


def assert_close(got, want) -> None:
    for actual, expected in zip(got, want, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, equal_nan=False)


def store(layout: str, sequences: list[np.ndarray]) -> tuple[np.ndarray, dict]:
    """Three sequences of up to 40 tokens, with NaN wherever they are not."""
    lengths = [len(x) for x in sequences]
    if layout == "packed":
        offsets = 2 + np.cumsum([0, *lengths])
        return np.concatenate([nans(2), *sequences, nans(3)]), {"cu_seqlens_k": ints(offsets)}
    keywords = {"kv_lengths": ints([n or -7 for n in lengths])}
    padded = nans(3, 3 * PAGE)
    for row, x in zip(padded, sequences, strict=True):
        row[: len(x)] = x
    if layout == "dense":
        return padded, keywords
    if layout == "packed_with_gaps":
        return padded.reshape(-1, KV_HEADS, DIM), keywords | {
            "cu_seqlens_k": ints([-4, 48, 96, 999])
        }
    table, pages = ints([[7, 0, 3], [9, 2, 5], [1, 8, 4]]), nans(10, PAGE)
    pages[table] = padded.reshape(3, 3, PAGE, KV_HEADS, DIM)
    return pages, keywords | {"page_table": table}


@pytest.mark.parametrize("layout", ["dense", "packed", "packed_with_gaps", "paged"])
@pytest.mark.parametrize(("packs_queries", "causal"), [(False, True), (True, True), (True, False)])
def test_each_sequence_sees_its_own_keys(layout: str, packs_queries: bool, causal: bool) -> None:
    counts = [5, 2, 4] if packs_queries else [4, 4, 4]
    qs = [tokens(n, heads=HEADS, seed=i) for i, n in enumerate(counts)]
    ks, vs = ([tokens(n, seed=seed + n) for n in (37, 0, 2)] for seed in (10, 60))
    (k, keywords), (v, _) = store(layout, ks), store(layout, vs)
    each = [
        attention(*(x[None] for x in qkv), causal, None) for qkv in zip(qs, ks, vs, strict=True)
    ]
    outs, lses = zip(*each, strict=True)
    if packs_queries:
        q = np.concatenate([nans(1, heads=HEADS), *qs, nans(2, heads=HEADS)])
        keywords["cu_seqlens_q"] = ints([1, 6, 8, 12])
        out = np.pad(np.concatenate(outs, 1)[0], [(1, 2), (0, 0), (0, 0)])
        lse = np.pad(np.concatenate(lses, 2)[0], [(0, 0), (1, 2)], constant_values=-np.inf)
    else:
        q, out, lse = np.stack(qs), np.concatenate(outs), np.concatenate(lses)
    assert_close(attend(q, k, v, "causal" * causal, **keywords), (out, lse))


def test_lengths_are_clamped_to_the_cache() -> None:
    q, k, v = tokens(1, 3, heads=HEADS, seed=0), tokens(1, 32, seed=1), tokens(1, 32, seed=2)
    want, huge = attention(q, k, v, True, None), ints([2**31 - 1])
    assert_close(attend(q, k, v, "causal", kv_lengths=huge), want)
    paged = (x.reshape(2, PAGE, KV_HEADS, DIM) for x in (k, v))
    assert_close(attend(q, *paged, "causal", kv_lengths=huge, page_table=ints([[0, 1]])), want)


@pytest.mark.parametrize("bad", [-1, 1])
def test_a_missing_page_keeps_its_positions(bad: int) -> None:
    """The last page is missing, so no causal query is cut off from any of the first."""
    q, k, v = tokens(1, 3, heads=HEADS, seed=0), tokens(1, PAGE, seed=1), tokens(1, PAGE, seed=2)
    got = attend(q, k, v, "causal", kv_lengths=ints([20]), page_table=ints([[0, bad]]))
    assert_close(got, attention(q, k, v, False, None))


def test_no_pages() -> None:
    q, none = tokens(1, 2, heads=HEADS, seed=0), nans(0, PAGE)
    got = attend(q, none, none, kv_lengths=ints([5]), page_table=ints([[0]]))
    assert_close(got, (np.zeros(q.shape), np.full((1, HEADS, 2), -np.inf)))


def test_packed_query_term() -> None:
    q, k, v = tokens(5, heads=HEADS, seed=0), tokens(1, 6, seed=1), tokens(1, 6, seed=2)
    vectors = reference.gaussian((KV_HEADS, DIM), np.float32, seed=3)
    program = Program()
    operands = [program.constant(x) for x in (q, k, v)]
    types = tensor_type(q.shape, "f32"), tensor_type([HEADS, 5], "f32")
    [term] = program.fa4("project", [operands[0], program.constant(vectors)], types[1])
    offsets = program.constant(ints([0, 5]))
    got = program.fa4("attention", operands, *types, query_term=term, cu_seqlens_q=offsets)
    out, lse = attention(q[None], k.astype(np.float64) + vectors, v, False, None)
    assert_close(program.run(*got), (out[0], lse[0]))


def test_calibration_with_lengths_is_that_of_the_valid_keys() -> None:
    q, k, v = tokens(1, 3, heads=HEADS, seed=0), tokens(1, 9, seed=1), tokens(1, 9, seed=2)
    junk = np.concatenate([nans(1, 2), tokens(1, 4, seed=3) * BF16(1000)], 1)
    longer = (np.concatenate([x, junk], 1) for x in (k, v))
    got = attend(q, *longer, 'qk_format = "nvfp4"', kv_lengths=ints([9]))
    assert_close(got, attend(q, k, v, 'qk_format = "nvfp4"'))


def test_packed_calibration_has_a_scale_for_each_token() -> None:
    q, k, v = tokens(6, heads=HEADS, seed=0), tokens(9, seed=1), tokens(9, seed=2)
    q[[0, 5]], k[[0, 6, 7, 8]] = 1000, 1000
    indices = {"cu_seqlens_q": ints([1, 5]), "cu_seqlens_k": ints([1, 8]), "kv_lengths": ints([5])}
    out, lse = attend(q, k, v, 'qk_format = "nvfp4"', **indices)
    rounded = (calibrated.rounded_by_token(x[None], "nvfp4") for x in (q[1:5], k[1:6]))
    want = attention(*rounded, v[None, 1:6], False, None)
    assert_close((out[None, 1:5], lse[None, :, 1:5]), want)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("cuts", [[], [(0, 0)], [(0, 3), (3, 3), (3, 11)]])
def test_merge_equals_attention_over_all_parts(packed: bool, cuts: list) -> None:
    q, k, v = tokens(1, 3, heads=HEADS, seed=0), tokens(1, 11, seed=1), tokens(1, 11, seed=2)
    outs = np.full((len(cuts), *q.shape), np.nan, np.float32)
    lses = np.full((len(cuts), 1, HEADS, 3), -np.inf, np.float32)
    for part, (start, end) in enumerate(cuts):
        if start < end:
            outs[part], lses[part] = attention(q, k[:, start:end], v[:, start:end], False, 8.0)
    seen = cuts[-1][1] if cuts else 0
    want = attention(q, k[:, :seen], v[:, :seen], False, 8.0)
    if packed:
        outs, lses, want = outs[:, 0], lses[:, 0], [x[0] for x in want]
    program = Program()
    operands = [program.constant(x, dynamic_axes=1) for x in (outs, lses)]
    got = program.fa4("merge", operands, *(tensor_type(x.shape, "f32") for x in want))
    assert_close(program.run(*got), want)


SLOTS, KEPT = ints([[13, -1, 0], [24, 6, 23]]), [0, 2, 4, 5]


@pytest.mark.parametrize("outer", [(6,), (2, 3)])
def test_append_16_bits(outer: tuple) -> None:
    new, cache = tokens(6, seed=0), tokens(4, 6, seed=1)
    program = Program()
    arrays = new.reshape(*outer, KV_HEADS, DIM), SLOTS.reshape(outer)
    operands = [*(program.constant(x, len(outer)) for x in arrays), program.constant(cache, 2)]
    [got] = program.run(*program.fa4("append", operands, operands[2][1]))
    cache.reshape(24, KV_HEADS, DIM)[SLOTS.ravel()[KEPT]] = new[KEPT]
    np.testing.assert_array_equal(got, cache.astype(np.float32))


def interleave(scales: np.ndarray) -> np.ndarray:
    """Within a page and head, scale s of token t goes to (t / 4) * 4 * S + 4 * s + t % 4."""
    pages, size, heads, count = scales.shape
    flat = np.empty((pages, heads, size * count), scales.dtype)
    for t, s in np.ndindex(size, count):
        flat[:, :, t // 4 * 4 * count + 4 * s + t % 4] = scales[:, t, :, s]
    return flat.reshape(pages, heads, size, count).swapaxes(1, 2)


@pytest.mark.parametrize(
    ("format", "layout"),
    [
        *((format, "row_major") for format in reference.FORMATS),
        ("nvfp4", "interleaved"),
        ("mxfp8", "interleaved"),
    ],
)
def test_append_and_dequantize(format: str, layout: str) -> None:
    code_type, scale_type, _, _ = reference.FORMATS[format]
    new, old = (reference.gaussian((*outer, 2, 96), np.float32, seed=0) for outer in [(6,), (3, 8)])
    old = old[::-1].copy()
    offset = reference.gaussian((2, 96), np.float32, seed=1)
    cache = reference.quantize(old, format, 0.25)
    arrange = interleave if layout == "interleaved" else np.asarray

    program = Program()
    codes = program.constant(cache.codes if code_type is E2M1 else cache.codes.view(code_type), 1)
    scales = (
        {"scales": program.constant(arrange(cache.scales).view(scale_type), 1)}
        if scale_type
        else {}
    )
    global_scale = program.constant(np.array(0.25, np.float32))
    attributes = f'scale_layout = "{layout}"'
    updated = program.fa4(
        "append",
        [program.constant(new, 1), program.constant(SLOTS.ravel(), 1), codes],
        *(type_ for _, type_ in [codes, *scales.values()]),
        attributes=attributes,
        global_scale=global_scale,
        offset=program.constant(offset),
        **scales,
    )
    result = tensor_type(old.shape, "f32")
    [got] = program.run(
        *program.fa4("dequantize", [*updated, global_scale], result, attributes=attributes)
    )
    old.reshape(24, 2, 96)[SLOTS.ravel()[KEPT]] = new[KEPT] - offset
    np.testing.assert_array_equal(got, reference.values(reference.quantize(old, format, 0.25)))

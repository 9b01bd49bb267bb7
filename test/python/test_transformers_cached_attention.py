"""Attention over an Nvfp4Cache, against float64 over the values that each query should read."""

import math

import pytest

import fa4_mlir as fa4
import reference

torch = pytest.importorskip("torch", reason="needs PyTorch")
transformers = pytest.importorskip("transformers", reason="needs transformers")

from transformers import masking_utils  # noqa: E402

from cached_states import on_hopper, one_layer, states, stored  # noqa: E402
from tiny_models import padding_mask, place_of  # noqa: E402

attention = transformers.AttentionInterface()["fa4"]
describe_mask = transformers.AttentionMaskInterface()["fa4"]

FIRST, LATEST = 4, 16
SHORT = {"latest_tokens": LATEST}
TOKENS = 60
# A prompt, decode steps through two roundings of the waiting tokens, a long call, and a step.
CALLS = [20, *[1] * 9, 30, 1]


def inputs(device, tokens=TOKENS, batch=2):
    q, k, v = (
        states(tokens, seed=seed, batch=batch, heads=heads, place=place_of(device))
        for seed, heads in enumerate((2, 1, 1))
    )
    return q, k + 3 * states(1, seed=3, batch=batch, place=q.device), v


def attend(cache, qkv, tokens, *, real=None, window=None, dense=None, bias=None, **keywords):
    """The next call, as a model makes it."""
    start = cache.get_seq_length()
    end = start + tokens
    q, k, v = (x[:, :, start:end] for x in qkv)
    function = masking_utils.causal_mask_function
    if window:
        function = masking_utils.sliding_window_causal_mask_function(window)
    sizes = len(q), tokens, end, start, 0
    mask = describe_mask(*sizes, function, real if real is None else real[:, :end], q.device)
    if dense is not None:
        mask = dense[..., start:end, :end]
    if bias is not None:
        keywords["position_bias"] = bias[..., start:end, :end]
    return attention(None, q, *cache.update(k, v, 0), mask, **keywords)[0]


def run(cache, qkv, calls=CALLS, **keywords):
    return torch.cat([attend(cache, qkv, tokens, **keywords) for tokens in calls], 1)


def distances(tokens=TOKENS):
    return torch.arange(tokens)[:, None] - torch.arange(tokens)


def exact(qkv, rounded, *, prompt, real=None, keep=True, pinned=(), latest=LATEST, **terms):
    """`rounded` holds the quantized keys and values, and `keep` any further mask."""
    q, k, v = (x.double().cpu() for x in qkv)
    batch, _, tokens, dim = k.shape
    real = torch.ones(batch, tokens, dtype=torch.bool) if real is None else real.bool().cpu()
    k, v = (x.where(real[:, None, :, None], 0) for x in (k, v))
    always = (real.cumsum(1) > 0).cumsum(1) <= terms.get("first", FIRST)
    always[:, list(pinned)] = True
    is_wide = always[:, None, None] | (distances(tokens) < latest)
    is_wide[:, :, :prompt] = True

    scores = torch.where(is_wide, q @ k.mT, q @ rounded[0].mT) / math.sqrt(dim)
    if softcap := terms.get("softcap"):
        scores = softcap * torch.tanh(scores / softcap)
    scores = scores + terms.get("bias", 0)
    scores = scores.where(real[:, None, None] & (distances(tokens) >= 0) & keep, -math.inf)
    sinks = terms.get("sinks", torch.tensor(-math.inf)).double().reshape(-1, 1, 1)
    weights = torch.cat([scores, sinks.expand(*scores.shape[:3], 1)], 3).softmax(3)[..., :-1]
    weights = weights.nan_to_num(0)
    return ((weights * is_wide) @ v + (weights * ~is_wide) @ rounded[1]).transpose(1, 2)


def assert_close(actual, expected):
    bound = reference.BOUNDS[reference.BF16]
    reference.assert_output_close(actual.double().cpu().numpy(), expected.numpy(), bound)


def test_by_default_the_first_4_and_the_latest_64_are_read_in_16_bits(device):
    qkv, cache = inputs(device, 130), one_layer()
    actual = run(cache, qkv, [3, *[1] * 2, 105, *[1] * 20])
    assert_close(actual, exact(qkv, stored(cache), prompt=3, latest=64))


@on_hopper
@pytest.mark.parametrize(
    ("first", "latest", "formats"),
    [(0, 0, ("nvfp4", "nvfp4")), (FIRST, LATEST, ("fp8", "mxfp4"))],
    ids=["only nvfp4", "two formats"],
)
def test_other_recipes(device, first, latest, formats):
    keywords = dict(zip(("key_format", "value_format"), formats, strict=True))
    qkv, cache = inputs(device), one_layer(first_tokens=first, latest_tokens=latest, **keywords)
    actual = run(cache, qkv)
    assert (cache.layers[0].keys.format, cache.layers[0].values.format) == formats
    assert_close(actual, exact(qkv, stored(cache), prompt=20, first=first, latest=latest))


@on_hopper
@pytest.mark.parametrize(
    "span", [(0, 7), (0, 18), (0, 35), (2, 24)], ids=["left", "short", "later", "gap"]
)
def test_the_first_tokens_begin_after_the_padding(device, span):
    q, k, v = inputs(device)
    real = padding_mask(TOKENS, span, (0, 0), place=q.device).bool()
    qkv = q, *(x.where(real[:, None, :, None], math.nan) for x in (k, v))
    cache = one_layer(**SHORT)
    actual = run(cache, qkv, real=real)
    assert_close(actual, exact(qkv, stored(cache), prompt=20, real=real))


@on_hopper
def test_softcap_sinks_and_a_position_bias(device):
    qkv, cache, place = inputs(device), one_layer(**SHORT), place_of(device)
    sinks, bias = torch.tensor([2.0, 4.0]), states(TOKENS, seed=4, batch=1, heads=2)[..., :TOKENS]
    actual = run(cache, qkv, softcap=5.0, s_aux=sinks.to(place), bias=bias.to(place))
    assert_close(actual, exact(qkv, stored(cache), prompt=20, softcap=5, sinks=sinks, bias=bias))


@on_hopper
@pytest.mark.parametrize("additive", [False, True])
def test_a_mask_of_rank_4(device, additive):
    qkv, cache = inputs(device), one_layer(**SHORT)
    keep = (states(TOKENS, seed=4)[..., :TOKENS] > 0) | (distances() == 0)
    # These rows leave all of the quantized part, or all of the other, masked.
    keep[:, :, 25], keep[:, :, 26] = distances()[25] == 0, distances()[26] == 20
    keep &= distances() >= 0
    dense = torch.where(keep, 0, torch.finfo(torch.bfloat16).min).bfloat16() if additive else keep
    actual = run(cache, qkv, dense=dense.to(place_of(device)))
    assert_close(actual, exact(qkv, stored(cache), prompt=20, keep=keep))
    with pytest.raises(ValueError, match=r"attention_mask must broadcast to \[2, 2, 1, 61\]"):
        attention(None, qkv[0][:, :, :1], *cache.update(*(x[:, :, :1] for x in qkv[1:]), 0), keep)


@on_hopper
def test_a_document_that_begins_in_a_later_call(device):
    qkv, cache = inputs(device), one_layer(**SHORT)
    positions = torch.cat([torch.arange(5), torch.arange(35)])[None].to(place_of(device))
    actual = torch.cat([attend(cache, qkv, 20), attend(cache, qkv, 40, position_ids=positions)], 1)
    is_second = torch.arange(TOKENS) >= 25
    assert_close(actual, exact(qkv, stored(cache), prompt=20, keep=is_second[:, None] == is_second))


@on_hopper
def test_a_sliding_layer_reads_what_a_full_one_stores(device):
    qkv, calls = inputs(device, 300), [10, 1, 170, *[1] * 9, 80, *[1] * 30]
    sliding, full = one_layer(40, **SHORT), one_layer(**SHORT)
    actual = run(sliding, qkv, calls, window=40)
    for k, v in zip(*(x.split([10, 290], 2) for x in qkv[1:]), strict=True):
        full.update(k, v, 0)
    assert_close(actual, exact(qkv, stored(full), prompt=10, keep=distances(300) < 40))
    dropped = sliding.layers[0].dropped_tokens
    assert dropped > 200
    assert torch.equal(stored(sliding)[0], stored(full)[0][:, :, dropped:])


@on_hopper
@pytest.mark.parametrize("gain", [1e5, 1e30])
@pytest.mark.parametrize("places", [(0,), (9,), (22, 31)], ids=["first", "prompt", "two later"])
def test_a_huge_token_is_kept_and_flushes_no_other(device, places, gain):
    (q, k, v), cache = inputs(device), one_layer(**SHORT)
    # Queries of the second sequence do not weigh such a token, so the others decide their result.
    q[..., 0], k[1, :, places, 0] = 1, -gain
    v[:, :, places] *= gain
    actual = run(cache, (q, k, v))
    assert_close(actual, exact((q, k, v), stored(cache), prompt=20, pinned=places))
    others = [n for n in range(TOKENS) if n not in places]
    for rounded, x in zip(stored(cache), (k, v), strict=True):
        errors = reference.relative_error(
            *(y[:, :, others].double().cpu().numpy() for y in (rounded, x)), axis=3
        )
        assert errors.max() < 0.15


@on_hopper
def test_rejected_drafts_leave_no_trace(device):
    qkv, cache = inputs(device), one_layer(24, **SHORT)
    cache.activate_past_recording()
    outs = [attend(cache, qkv, 20, window=24)]
    for accepted in 3, 17, 1, 19:
        drafts = [torch.cat([x, x], 2) for x in qkv]
        drafts[2][:, :, cache.get_seq_length() + accepted :] *= 1e6 if accepted == 19 else -2
        outs.append(attend(cache, drafts, 20, window=24)[:, :accepted])
        cache.crop(accepted - 20)
    plain = one_layer(**SHORT)
    run(plain, qkv, [20, 40])
    assert_close(torch.cat(outs, 1), exact(qkv, stored(plain), prompt=20, keep=distances() < 24))


@on_hopper
def test_after_a_deep_crop_the_uncovered_tokens_are_read_quantized(device):
    qkv, cache = inputs(device), one_layer(**SHORT)
    attend(cache, qkv, TOKENS)
    cache.crop(30)
    actual = run(cache, qkv, [1] * 30)
    rounded = stored(cache)
    wide = [x.double().cpu() for x in qkv]
    for x, y in zip(wide[1:], rounded, strict=True):
        x[:, :, FIRST:30] = y[:, :, FIRST:30]
    assert_close(actual, exact(wide, rounded, prompt=0)[:, 30:])


@on_hopper
def test_beams_take_their_16_bit_tokens_along(device):
    qkv, cache = inputs(device), one_layer(**SHORT)
    real = padding_mask(TOKENS, (0, 7), (0, 0), place=place_of(device)).bool()
    run(cache, qkv, [20, 1, 1], real=real)
    cache.reorder_cache(torch.tensor([1, 0]))
    qkv, real = [x.flip(0) for x in qkv], real.flip(0)
    actual = run(cache, qkv, [1] * 8 + [30], real=real)
    assert_close(actual, exact(qkv, stored(cache), prompt=20, real=real)[:, 22:])


@on_hopper
def test_a_sequence_is_stored_alike_in_any_batch_and_any_calls(device):
    """Its neighbour is far larger, and its prompt is too short to set its offset."""
    q, k, v = inputs(device)
    k[1], v[1] = 1e6 * k[1], 1e6 * v[1]
    together, alone = one_layer(**SHORT), one_layer(**SHORT)
    run(together, (q, k, v), real=padding_mask(TOKENS, (0, 15), (0, 0), place=q.device))
    for parts in zip(*(x[:1, :, 15:].split([5, 40], 2) for x in (k, v)), strict=True):
        alone.update(*parts, 0)
    for x, y in zip(stored(together), stored(alone), strict=True):
        assert torch.equal(x[:1, :, 15:], y)


def test_a_decode_step_traces_nothing_and_launches_little(monkeypatch):
    with fa4.simulator("sm_90a") as device:
        qkv, cache = inputs(device), one_layer(**SHORT)
        real = padding_mask(TOKENS, (0, 7), (0, 0))
        run(cache, qkv, [20, 1], real=real)
        monkeypatch.delattr("fa4_mlir._api.tracing.Tracer.trace_mask")
        device.reset_counters()
        run(cache, qkv, [1] * 10, real=real)
        # Four for the quantized part, one for the rest, a merge, and in two steps an append.
        assert device.counters()["launches"] <= 10 * 6 + 2

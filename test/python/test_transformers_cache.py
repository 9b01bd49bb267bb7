"""What an Nvfp4Cache stores, against the reference quantizer, and models that generate with it."""

import copy

import pytest

import fa4_mlir as fa4
import reference

torch = pytest.importorskip("torch", reason="needs PyTorch")
transformers = pytest.importorskip("transformers", reason="needs transformers")

from cached_states import on_hopper, one_layer, states, stored  # noqa: E402
from fa4_mlir.transformers import Nvfp4Cache  # noqa: E402
from tiny_models import padding_mask, place_of, random_ids, tiny_model, twin  # noqa: E402

PLAIN = {"center_keys": False, "search": False}
# Any power of two that keeps the block scales normal gives the same values.
GLOBAL_SCALE = 2.0**-4


def rounded(x, global_scale=GLOBAL_SCALE):
    quantized = reference.quantize(x.float().cpu().numpy(), "nvfp4", global_scale)
    return torch.from_numpy(reference.values(quantized)).to(x.device)


class RoundedCache(transformers.DynamicCache):
    """bfloat16 holds every NVFP4 value exactly, if the global scale is a power of two."""

    def update(self, keys, values, layer):
        is_prompt = not self.get_seq_length(layer)
        stored = super().update(*(rounded(x).to(x.dtype) for x in (keys, values)), layer)
        return (keys, values) if is_prompt else stored


def assert_holds(cache, expected):
    for x in stored(cache):
        assert torch.equal(x, expected.cpu())


@pytest.fixture
def config():
    return tiny_model().config


def fill(cache, x, calls):
    for part in x.split(calls, dim=2):
        cache.update(part, part, 0)
    return cache


def errors(actual, expected):
    """Of each token, relative to its length."""
    expected = expected.double().cpu()
    return (actual - expected).norm(dim=3) / expected.norm(dim=3)


def held_bytes(x, seen):
    """Of every tensor that can be reached from it."""
    if isinstance(x, torch.Tensor):
        seen[x.untyped_storage().data_ptr()] = x.untyped_storage().nbytes()
    for part in x if isinstance(x, list | tuple) else getattr(x, "__dict__", {}).values():
        held_bytes(part, seen)
    return sum(seen.values())


@on_hopper
def test_it_grows_and_every_token_is_in_its_keys_and_values(device):
    x = states(133, seed=0, place=place_of(device))
    cache = fill(one_layer(**PLAIN), x, [50, 14, 1, 65, 1, 1, 1])
    assert_holds(cache, rounded(x))
    assert isinstance(cache.layers[0].keys, fa4.QuantizedTensor)


def test_its_keys_can_be_read_after_the_simulator_and_inference_mode_are_left():
    x = states(43, seed=0)
    with fa4.simulator("sm_90a"), torch.inference_mode():
        cache = fill(one_layer(**PLAIN), x, [40, 1, 1, 1])
    keys = cache.layers[0].keys.dequantize()[:, :43].transpose(1, 2)
    assert torch.equal(keys.double(), rounded(x))


@on_hopper
def test_by_default_it_searches_for_block_scales(device):
    x = states(40, seed=0, place=place_of(device))
    searched, nearest = errors(stored(fill(one_layer(), x, 40))[1], x), errors(rounded(x).cpu(), x)
    assert (searched <= nearest).all()
    assert searched.mean() < 0.95 * nearest.mean()


@on_hopper
def test_it_holds_under_five_bits_a_value_at_4k_tokens(device):
    x = states(4096, seed=0, batch=1, place=place_of(device))
    cache = fill(one_layer(), x, [4093, 1, 1, 1])
    assert held_bytes(cache, {}) == cache.nbytes <= 2 * x.numel() * 5 / 8


@on_hopper
def test_five_sliding_layers_to_one_full_take_under_a_third_of_bf16(device):
    config = transformers.Gemma3TextConfig(
        num_hidden_layers=6, sliding_window=1024, attn_implementation="fa4"
    )
    assert config.layer_types.count("sliding_attention") == 5
    x = states(1024, seed=0, batch=1, place=place_of(device))[..., :32]
    cache, usual = Nvfp4Cache(config, search=False), transformers.DynamicCache(config=config)
    for layer in 0, 5:
        for _ in range(32):
            cache.update(x, x, layer), usual.update(x, x, layer)
    # The other sliding layers would be like the first.
    ours = 5 * held_bytes(cache.layers[0], {}) + held_bytes(cache.layers[5], {})
    assert ours < 2 * (5 * usual.layers[0].keys.nbytes + usual.layers[5].keys.nbytes) / 3


@on_hopper
@pytest.mark.parametrize(("prompt", "later"), [(40, 1), (1, 1), (70, 1), (40, 20)])
def test_later_tokens_may_be_larger(device, prompt, later):
    place = place_of(device)
    small, large = states(prompt, seed=0, place=place), 128 * states(later, seed=1, place=place)
    cache = fill(one_layer(**PLAIN), torch.cat([small, large], 2), [prompt, later])
    assert_holds(cache, torch.cat([rounded(small), rounded(large, 128 * GLOBAL_SCALE)], 2))


@on_hopper
@pytest.mark.parametrize("format", ["nvfp4", "mxfp4", "fp8"])
def test_a_token_100_times_as_large_is_kept_and_harms_no_other(device, format):
    x = states(41, seed=0, place=place_of(device))
    x[:, :, 40] *= 100
    cache = fill(one_layer(key_format=format, value_format=format), x, [40, 1])
    # Twice what rounding costs Gaussian values.
    bound = {"nvfp4": 0.19, "mxfp4": 0.23, "fp8": 0.053}[format]
    assert all(errors(y, x).max() < bound for y in stored(cache))


@on_hopper
def test_nothing_saturates_when_huge_tokens_outnumber_the_pins(device):
    x = states(90, seed=0, place=place_of(device))
    x[:, :, 80:] *= 2.0**125
    cache = fill(one_layer(), x, [80, *[1] * 10])
    # The first two have the pins, so their quantized copies are never read.
    assert all(errors(y, x)[:, :, 82:].max() < 0.19 for y in stored(cache))


@on_hopper
@pytest.mark.parametrize(("prompt", "counted"), [(70, 70), (3, 48)])
def test_centering_removes_an_offset_that_a_sequences_keys_share(device, prompt, counted):
    place = place_of(device)
    keys = states(80, seed=0, place=place) + 20 * states(1, seed=1, place=place)
    cache = fill(one_layer(), keys, [prompt, *[1] * (80 - prompt)])
    centered, plain = (errors(x, keys).mean() for x in stored(cache))
    assert centered < plain / 10
    torch.testing.assert_close(cache.layers[0].keys.offset, keys[:, :, :counted].float().mean(2))


@on_hopper
def test_a_sliding_layer_is_cropped_only_as_far_as_it_has_tokens(device):
    x = states(400, seed=0, place=place_of(device))
    cache = fill(one_layer(100, **PLAIN), x, 400)
    with pytest.raises(ValueError, match=r"crop must leave at least 384 tokens.*leaves 383"):
        cache.crop(-17)
    cache.crop(-16)
    assert_holds(cache, rounded(x)[:, :, 285:384])

    cache = one_layer(100, **PLAIN)
    cache.activate_past_recording()
    fill(cache, x, 200).crop(-250)
    assert_holds(cache, rounded(x)[:, :, :150])


@on_hopper
def test_reordering_cropping_and_copying(device):
    place, cache = place_of(device), one_layer(**PLAIN)
    x, new = states(40, seed=0, place=place), states(2, seed=1, batch=3, place=place)
    cache.update(x, x, 0)
    cache.batch_repeat_interleave(2)
    cache.reorder_cache(torch.tensor([3, 0, 0, 2]))
    cache.batch_select_indices(torch.tensor([0, 1, 3]))
    earlier = copy.deepcopy(cache)
    cache.crop(-5)
    cache.crop(0)
    cache.update(new, new, 0)
    assert_holds(cache, rounded(torch.cat([x[[1, 0, 1], :, :35], new], dim=2)))
    assert_holds(earlier, rounded(x[[1, 0, 1]]))
    cache.reset()
    cache.update(x, x, 0)
    assert_holds(cache, rounded(x))


def generate(model, cache, ids, mask, **options):
    output = model.generate(
        ids,
        attention_mask=mask,
        past_key_values=cache,
        max_new_tokens=4,
        output_logits=True,
        return_dict_in_generate=True,
        **options,
    )
    return output.sequences, torch.stack(output.logits).double()


@on_hopper
@pytest.mark.parametrize(
    ("spans", "beams"),
    [([(0, 13), (0, 0)], 1), ([(0, 13)], 2), ([(5, 20), (0, 0)], 1)],
    ids=["greedy", "beams", "gap"],
)
def test_generate_reads_the_codes_in_the_kernel(device, monkeypatch, spans, beams):
    """With one layer, no error of attention can flip the rounding of a later key."""
    place = place_of(device)
    model = tiny_model(place=place, num_hidden_layers=1)
    ids, mask = random_ids(len(spans), 62, place), padding_mask(62, *spans, place=place)
    # Few choices, so that a near tie is unlikely to part the models.
    options = {"num_beams": beams, "prefix_allowed_tokens_fn": lambda row, so_far: [7, 8]}
    monkeypatch.delattr(fa4.QuantizedTensor, "dequantize")
    cache = Nvfp4Cache(model.config, first_tokens=0, latest_tokens=0, **PLAIN)
    tokens, actual = generate(model, cache, ids, mask, **options)

    sdpa, float32 = twin(model, "sdpa"), twin(model, "sdpa", torch.float32)
    expected_tokens, expected = generate(sdpa, RoundedCache(), ids, mask, **options)
    assert torch.equal(tokens, expected_tokens)
    # What bf16 costs SDPA with its usual cache, on the tokens of the prompt.
    with torch.no_grad():
        rough, exact = (x(ids, mask).logits[mask.bool()].double() for x in (sdpa, float32))
    assert (actual - expected).norm() / expected.norm() <= (rough - exact).norm() / exact.norm()


@on_hopper
@torch.no_grad()
def test_assisted_decoding_of_a_sliding_model_gives_the_tokens_of_plain_decoding(device):
    place = place_of(device)
    model = tiny_model("mistral", place=place, num_hidden_layers=1, sliding_window=40)
    # With so few kinds of token, the prompt offers drafts, and most of them are wrong.
    ids = random_ids(1, 150, place) % 2 + 7
    options = {"max_new_tokens": 12, "prefix_allowed_tokens_fn": lambda row, so_far: [7, 8]}
    plain, assisted = (
        model.generate(
            ids,
            past_key_values=Nvfp4Cache(model.config, latest_tokens=16, center_keys=False),
            prompt_lookup_num_tokens=drafts,
            **options,
        )
        for drafts in (None, 3)
    )
    assert torch.equal(plain, assisted)


def test_refusals(config):
    x, cache = states(2, seed=0), Nvfp4Cache(config)
    with pytest.raises(ValueError, match=r"config must have attn_implementation=\"fa4\".*'sdpa'"):
        Nvfp4Cache(twin(tiny_model(), "sdpa").config)
    with pytest.raises(TypeError, match="config must be a model's config"):
        Nvfp4Cache(tiny_model())
    with pytest.raises(ValueError, match="config must be a decoder-only"):
        Nvfp4Cache(transformers.T5Config(attn_implementation="fa4"))
    with pytest.raises(ValueError, match="config must have only layers that cache keys"):
        Nvfp4Cache(transformers.DeepseekV4Config(attn_implementation="fa4"))
    unregistered = copy.deepcopy(config)
    unregistered.layer_types = ["unregistered"] * config.num_hidden_layers
    with pytest.raises(ValueError, match="got one of the type 'unregistered'"):
        Nvfp4Cache(unregistered)
    with pytest.raises(ValueError, match="value_format must be one of"):
        Nvfp4Cache(config, value_format="int4")
    with pytest.raises(ValueError, match="latest_tokens must be at least 0, got -1"):
        Nvfp4Cache(config, latest_tokens=-1)
    with pytest.raises(TypeError, match="first_tokens must be an int, got float"):
        Nvfp4Cache(config, first_tokens=4.0)
    with pytest.raises(ValueError, match=r"value_states must be \[batch, kv_heads, tokens, dim\]"):
        cache.update(x, x[:, :, :1], 0)
    with pytest.raises(ValueError, match="key_states must have a head dim that is a multiple"):
        cache.update(x[..., :48], x, 0)
    with pytest.raises(ValueError, match="value_states must not require grad"):
        cache.update(x, x.clone().requires_grad_(), 0)
    with fa4.simulator("sm_90a"):
        cache.update(x, x, 0)
        with pytest.raises(ValueError, match="must have the cache's batch of 2, got 1"):
            cache.update(x[:1], x[:1], 0)
        with pytest.raises(ValueError, match="must have the cache's 1 heads of 64, got 1 of 32"):
            cache.update(x, x[..., :32], 0)
        keys, values = cache.update(x, x, 0)
    with pytest.raises(ValueError, match="Nvfp4Cache needs attn_implementation"):
        torch.nn.functional.scaled_dot_product_attention(x, keys, values)


@on_hopper
def test_a_long_prompt_is_appended_in_parts(device, monkeypatch):
    monkeypatch.setattr("fa4_mlir.transformers._quantized_rows._TOKENS_PER_APPEND", 14)
    cache, x = one_layer(**PLAIN), states(40, seed=0, place=place_of(device))
    cache.update(x, x, 0)
    assert_holds(cache, rounded(x))

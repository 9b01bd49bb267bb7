"""What lies in padding, in other documents or in a cache's free rows reaches no real token."""

import math

import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch")
transformers = pytest.importorskip("transformers", reason="needs transformers")

from fa4_mlir.transformers import Nvfp4Cache  # noqa: E402
from tiny_models import padding_mask, place_of, random_ids, tiny_model, twin  # noqa: E402

TOKENS = 40
SPANS = {"left": (0, 13), "middle": (5, 20), "right": (30, TOKENS)}
on_hopper = pytest.mark.parametrize("device", ["sm_90a", "gpu"], indirect=True)


def batch(device, side):
    """A model, the embeddings of its input, and a mask that pads the first of two rows."""
    place = place_of(device)
    model = tiny_model(place=place)
    embeddings = model.get_input_embeddings()(random_ids(2, TOKENS + 1, place)).detach()
    return model, embeddings, padding_mask(TOKENS + 1, SPANS[side], (0, 0), place=place).bool()


@torch.no_grad()
def prompt_and_step(model, embeddings, real, cache):
    """The logits of the real tokens, of which the last reads the cache."""
    parts = [
        model(inputs_embeds=embeddings[:, part], attention_mask=mask, past_key_values=cache).logits
        for part, mask in ((slice(TOKENS), real[:, :TOKENS]), (slice(TOKENS, None), real))
    ]
    return torch.cat(parts, 1)[real].double()


def assert_as_close_as_sdpa(actual, model, run):
    """`run` has clean inputs, since SDPA would spread the NaN."""
    rough, exact = (run(twin(model, "sdpa", dtype)) for dtype in (None, torch.float32))
    assert (actual - exact).norm() <= 1.5 * (rough - exact).norm()


@pytest.mark.parametrize("side", SPANS)
@pytest.mark.parametrize("static", [False, True], ids=["dynamic", "static"])
def test_inference(device, side, static):
    model, embeddings, real = batch(device, side)
    cache = transformers.DynamicCache()
    if static:
        cache = transformers.StaticCache(model.config, max_cache_len=64)
        cache.early_initialization(2, 1, 64, torch.bfloat16, embeddings.device)
        for layer in cache.layers:
            layer.keys.fill_(math.nan), layer.values.fill_(math.nan)
    actual = prompt_and_step(model, embeddings.where(real[..., None], math.nan), real, cache)
    assert_as_close_as_sdpa(
        actual,
        model,
        lambda x: prompt_and_step(x, embeddings.to(x.dtype), real, transformers.DynamicCache()),
    )


@pytest.mark.parametrize("side", SPANS)
def test_gradients(device, side):
    model, embeddings, real = batch(device, side)

    def gradient(model, inputs=embeddings):
        inputs = inputs.to(model.dtype, copy=True).requires_grad_()
        result = model(inputs_embeds=inputs, attention_mask=real).logits[real]
        return torch.autograd.grad(result.float().square().sum(), inputs)[0][real].double()

    actual = gradient(model, embeddings.where(real[..., None], math.nan))
    assert_as_close_as_sdpa(actual, model, gradient)


@on_hopper
@pytest.mark.parametrize("side", SPANS)
@pytest.mark.parametrize("center_keys", [False, True])
def test_padding_sets_no_scale_or_mean_of_an_nvfp4_cache(device, side, center_keys):
    model, embeddings, real = batch(device, side)
    attention, results = model.model.layers[0].self_attn, []
    for junk in 0, 1e30, math.nan:

        def spoil(module, inputs, states, junk=junk):
            return states.where(real[:, :TOKENS, None], junk) if states.shape[1] > 1 else states

        cache = Nvfp4Cache(model.config, center_keys=center_keys, latest_tokens=16)
        with (
            attention.k_proj.register_forward_hook(spoil),
            attention.v_proj.register_forward_hook(spoil),
        ):
            results.append(prompt_and_step(model, embeddings, real, cache))
    assert all(torch.equal(x, results[0]) for x in results[1:])
    if center_keys:
        usual = transformers.DynamicCache()
        prompt_and_step(twin(model, "sdpa"), embeddings, real, usual)
        keys, counted = usual.layers[0].keys[:, :, :TOKENS].float(), real[:, None, :TOKENS, None]
        means = keys.where(counted, 0).sum(2) / counted.sum(2)
        torch.testing.assert_close(cache.layers[0].keys.offset, means)


@on_hopper
@pytest.mark.parametrize("use_cache", [False, True])
@torch.no_grad()
def test_nan_in_one_document_stays_there(device, use_cache):
    model, embeddings, _ = batch(device, "left")
    positions = torch.cat([torch.arange(12), torch.arange(29)])[None].to(embeddings.device)
    embeddings[:, :12] = math.nan
    actual = model(inputs_embeds=embeddings, position_ids=positions, use_cache=use_cache).logits
    assert_as_close_as_sdpa(
        actual[:, 12:].double(),
        model,
        lambda x: x(inputs_embeds=embeddings[:, 12:].to(x.dtype)).logits.double(),
    )

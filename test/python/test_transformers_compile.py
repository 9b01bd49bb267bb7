"""The transformers back end compiles without a graph break."""

import functools

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from transformers import StaticCache

from cached_states import one_layer, states, stored
from fa4_mlir.transformers import Nvfp4Cache
from tensors import one_chip
from test_transformers import TOKENS, generated_logits, logits, weight_gradients
from tiny_models import assert_within_bf16_error, padding_mask, place_of, random_ids, tiny_model

pytestmark = one_chip


@pytest.fixture(autouse=True)
def _fresh_dynamo():
    torch.compiler.reset()


def compiling(run, backend="aot_eager", *, steps_only=False):
    """Only the model that uses fa4 is compiled, and with `steps_only` not for its prompt."""

    def wrapped(model):
        if model.config._attn_implementation != "fa4":
            return run(model)
        eager = model.forward
        compiled = torch.compile(eager, fullgraph=True, backend=backend)

        def forward(input_ids=None, **keywords):
            is_prompt = steps_only and input_ids.shape[1] > 1
            return (eager if is_prompt else compiled)(input_ids, **keywords)

        model.forward = functools.wraps(eager)(forward)
        try:
            return run(model)
        finally:
            del model.forward

    return wrapped


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [("llama", {}), ("gemma2", {"sliding_window": 8})],
    ids=["llama", "gemma2"],
)
def test_logits(device, kind, settings, padded):
    place = place_of(device)
    mask = padding_mask(TOKENS, (0, 13), (20, 25), place=place) if padded else None
    run = compiling(logits(random_ids(2, TOKENS, place), mask))
    assert_within_bf16_error(tiny_model(kind, place=place, **settings), run, "eager")


@pytest.mark.parametrize("how", ["no cache", "cache", "static cache", "offsets"])
def test_documents_stay_apart(device, how):
    place = place_of(device)
    ids = random_ids(2, TOKENS, place)
    offsets = torch.tensor([0, 12, TOKENS, TOKENS + 12, 2 * TOKENS], device=place)
    options = {"use_cache": how != "no cache"}
    if how == "offsets":
        options |= {"cu_seq_lens_q": offsets, "cu_seq_lens_k": offsets}
    positions = torch.cat([torch.arange(12), torch.arange(TOKENS - 12)]).to(place)[None]

    def run(model):
        if model.config._attn_implementation == "fa4":
            if how == "static cache":
                options["past_key_values"] = StaticCache(model.config, max_cache_len=64)
            return compiling(logits(ids, position_ids=positions, **options))(model)
        return torch.cat([logits(x)(model) for x in (ids[:, :12], ids[:, 12:])], 1)

    # A window past the prompt leaves a static cache with free rows.
    window = 50 if how == "static cache" else 20
    assert_within_bf16_error(tiny_model("mistral", place=place, sliding_window=window), run)


def test_training(device):
    place = place_of(device)
    mask = padding_mask(TOKENS, (30, TOKENS), (0, 0), place=place)
    run = compiling(weight_gradients(random_ids(2, TOKENS, place), attention_mask=mask))
    assert_within_bf16_error(tiny_model(place=place), run)


@pytest.mark.parametrize("start", [0, 13])
def test_one_graph_serves_every_step_of_generate(device, start):
    place, counter = place_of(device), CompileCounterWithBackend("aot_eager")
    ids, mask = random_ids(2, TOKENS, place), padding_mask(TOKENS, (0, start), (0, 0), place=place)
    run = generated_logits(ids, mask, steps=5, cache_implementation="static", disable_compile=True)
    assert_within_bf16_error(tiny_model(place=place), compiling(run, counter, steps_only=True))
    assert counter.frame_count == 1


def test_a_static_cache_whose_mask_is_made_in_the_graph(device):
    place = place_of(device)
    ids = random_ids(2, TOKENS, place)

    @torch.no_grad()
    def run(model):
        cache = StaticCache(model.config, max_cache_len=64)
        parts = ids[:, :20], ids[:, 20:-1], ids[:, -1:]
        return torch.cat([model(x, past_key_values=cache).logits for x in parts], 1)

    assert_within_bf16_error(tiny_model(place=place), compiling(run))


@pytest.mark.parametrize("start", [0, 13])
def test_an_nvfp4_cache(device, start):
    """Its rounding is tested elsewhere, so here the eager model is the reference."""
    place = place_of(device)
    ids, mask = random_ids(2, TOKENS, place), padding_mask(TOKENS, (0, start), (0, 0), place=place)

    def run(model):
        cache = Nvfp4Cache(model.config, latest_tokens=16)
        return generated_logits(ids, mask, steps=4, past_key_values=cache)(model)

    model = tiny_model(place=place, num_hidden_layers=1)
    actual, expected = compiling(run)(model), run(model)
    assert (actual - expected).norm() <= 0.01 * expected.norm()


def test_an_nvfp4_cache_needs_few_graphs_as_it_grows_and_slides(device):
    """PyTorch allows a function eight, and a model may need some for itself."""
    x = states(300, seed=0, place=place_of(device))
    cache, eager = one_layer(32), one_layer(32)

    @torch.compile(fullgraph=True, backend="eager")
    def update(part):
        cache.update(part, part, 0)

    with torch._dynamo.config.patch(recompile_limit=6):
        for part in x.split(10, dim=2):
            update(part.contiguous())
            eager.update(part, part, 0)
    assert torch.equal(stored(cache)[0][:, :, -32:], stored(eager)[0][:, :, -32:])

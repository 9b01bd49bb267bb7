"""attn_implementation="fa4", against transformers' own attention."""

import subprocess
import sys
from pathlib import Path

import pytest

import fa4_mlir as fa4

torch = pytest.importorskip("torch", reason="needs PyTorch")
transformers = pytest.importorskip("transformers", reason="needs transformers")

from guides import run_guide  # noqa: E402
from tiny_models import (  # noqa: E402
    assert_within_bf16_error,
    padding_mask,
    place_of,
    random_ids,
    tiny_model,
    twin,
)

TOKENS = 40
# Masks and options are the same on every chip, so most tests need only one, and any GPU.
on_hopper = pytest.mark.parametrize("device", ["sm_90a", "gpu"], indirect=True)


def logits(ids, mask=None, **options):
    """Of the real tokens."""

    @torch.no_grad()
    def run(model):
        result = model(ids, attention_mask=mask, **options).logits
        return result if mask is None else result[mask.bool()]

    return run


def generated_logits(ids, mask, steps=3, **options):
    """Every model is made to pick the same tokens, so that a near tie cannot part them."""

    def run(model):
        output = model.generate(
            ids,
            attention_mask=mask,
            max_new_tokens=steps,
            prefix_allowed_tokens_fn=lambda row, so_far: [len(so_far)],
            output_logits=True,
            return_dict_in_generate=True,
            **options,
        )
        return torch.stack(output.logits)

    return run


def weight_gradients(ids, **options):
    def run(model):
        model.train()(ids, labels=ids, use_cache=False, **options).loss.backward()
        weights = (x for name, x in model.named_parameters() if "self_attn" in name)
        gradients = torch.cat([x.grad.flatten() for x in weights])
        model.zero_grad()
        return gradients

    return run


@pytest.mark.parametrize("spans", [[(0, 0)] * 2, [(0, 13), (0, 0)]], ids=["full", "left"])
def test_llama_has_the_logits_of_sdpa(device, spans):
    place = place_of(device)
    ids, mask = random_ids(2, TOKENS, place), padding_mask(TOKENS, *spans, place=place)
    assert_within_bf16_error(tiny_model(place=place), logits(ids, mask))


def test_the_yardstick_notices_one_unmasked_key():
    ids, mask = random_ids(1, TOKENS), padding_mask(TOKENS, (0, 13))

    def run(model):
        leaky = model.config._attn_implementation == "fa4"
        return model(ids, padding_mask(TOKENS, (0, 12)) if leaky else mask).logits[:, 13:]

    with fa4.simulator("sm_90a"), torch.no_grad(), pytest.raises(AssertionError):
        assert_within_bf16_error(tiny_model(), run)


@on_hopper
@pytest.mark.parametrize(
    ("spans", "tile_maps"),
    [([(30, TOKENS), (0, 7)], 0), ([(5, 20), (0, 0)], 1)],
    ids=["ends", "middle"],
)
def test_padding_needs_no_dense_mask(device, monkeypatch, spans, tile_maps):
    calls, attention = [], fa4.attention
    monkeypatch.setattr(fa4, "attention", lambda *x, **y: calls.append(y) or attention(*x, **y))
    place = place_of(device)
    ids, mask = random_ids(2, TOKENS, place), padding_mask(TOKENS, *spans, place=place)
    assert_within_bf16_error(tiny_model(place=place), logits(ids, mask))
    assert len(calls) == 2 and all(x["causal"] and x["bias"] is None for x in calls)
    masks = {x["mask"] for x in calls if "mask" in x}
    assert [type(x) for x in masks] == [fa4.TileMap] * tile_maps


@on_hopper
@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generate_with_left_padding(device, cache):
    place = place_of(device)
    ids, mask = random_ids(2, TOKENS, place), padding_mask(TOKENS, (0, 13), (0, 0), place=place)
    run = generated_logits(ids, mask, cache_implementation=cache, disable_compile=True)
    assert_within_bf16_error(tiny_model(place=place), run)


@on_hopper
def test_training_with_padding(device):
    place = place_of(device)
    mask = padding_mask(TOKENS, (30, TOKENS), (0, 0), place=place)
    run = weight_gradients(random_ids(2, TOKENS, place), attention_mask=mask)
    assert_within_bf16_error(tiny_model(place=place), run)


@on_hopper
def test_gemma2_has_a_window_and_a_softcap(device):
    """The window is passed by the prompt, and then drops cached keys, padding among them."""
    place = place_of(device)
    settings = {"sliding_window": 8, "attn_logit_softcapping": 1.0, "query_pre_attn_scalar": 32}
    model = tiny_model("gemma2", place=place, layer_types=["sliding_attention"] * 2, **settings)
    ids, mask = random_ids(2, 20, place), padding_mask(20, (0, 17), (0, 0), place=place)
    # SDPA ignores the cap.
    assert_within_bf16_error(model, generated_logits(ids, mask), peer="eager")


@on_hopper
def test_gpt_oss_trains_its_sinks(device):
    place = place_of(device)
    experts = {"num_local_experts": 1, "num_experts_per_tok": 1, "experts_implementation": "eager"}
    model = tiny_model("gpt_oss", place=place, layer_types=["full_attention"] * 2, **experts)
    for layer in model.model.layers:
        layer.self_attn.sinks.data = torch.tensor([1.0, 3.0]).to(place, torch.bfloat16)
    ids = random_ids(2, TOKENS, place)
    assert_within_bf16_error(model, weight_gradients(ids), peer="eager")
    model(ids, labels=ids).loss.backward()
    assert all(layer.self_attn.sinks.grad.all() for layer in model.model.layers)


@on_hopper
def test_an_encoder_sees_later_tokens_but_no_padding(device):
    place = place_of(device)
    model = tiny_model("bert", place=place, auto_class=transformers.AutoModelForMaskedLM)
    mask = padding_mask(TOKENS, (25, TOKENS), (0, 0), place=place)
    assert_within_bf16_error(model, logits(random_ids(2, TOKENS, place), mask))


@pytest.mark.parametrize("rows", [1, 2])
def test_training_keeps_documents_apart_with_the_default_cache(device, rows):
    place = place_of(device)
    ids = random_ids(rows, 30, place)
    positions = torch.cat([torch.arange(12), torch.arange(18)])[None].to(place)

    def run(model):
        model.train()
        if model.config._attn_implementation == "fa4":
            result = model(ids, position_ids=positions).logits
        else:
            result = torch.cat([model(part).logits for part in ids.split([12, 18], 1)], 1)
        loss = torch.nn.functional.cross_entropy(result.flatten(0, 1).float(), ids.flatten())
        (gradient,) = torch.autograd.grad(loss, model.model.layers[0].self_attn.v_proj.weight)
        return result, gradient

    for part in 0, 1:
        assert_within_bf16_error(tiny_model(place=place), lambda model, n=part: run(model)[n])


@on_hopper
@pytest.mark.parametrize("cache", ["DynamicCache", "StaticCache"])
def test_a_document_may_begin_after_cached_tokens(device, cache):
    place = place_of(device)
    ids = random_ids(1, TOKENS, place)
    positions = torch.cat([torch.arange(22), torch.arange(18)])[None].to(place)

    def run(model):
        if model.config._attn_implementation != "fa4":
            return torch.cat([logits(part)(model) for part in ids.split([22, 18], 1)], 1)
        size = {"max_cache_len": 64} if cache == "StaticCache" else {}
        past = getattr(transformers, cache)(config=model.config, **size)
        chunks = zip(ids.split([17, 23], 1), positions.split([17, 23], 1), strict=True)
        parts = [logits(x, position_ids=at, past_key_values=past)(model) for x, at in chunks]
        return torch.cat(parts, 1)

    assert_within_bf16_error(tiny_model(place=place), run)


@on_hopper
@pytest.mark.parametrize("by_offsets", [False, True], ids=["position_ids", "cu_seq_lens"])
def test_packed_documents_do_not_see_each_other(device, by_offsets):
    place = place_of(device)
    ids = random_ids(1, TOKENS, place)
    positions = torch.cat([torch.arange(22), torch.arange(18)])[None].to(place)
    offsets = torch.tensor([0, 22, TOKENS])
    # With a cache, transformers does not look for documents in the positions.
    options = {"cu_seq_lens_q": offsets, "cu_seq_lens_k": offsets} if by_offsets else {}
    packed = logits(ids, position_ids=positions, use_cache=by_offsets, **options)

    def run(model):
        if model.config._attn_implementation == "fa4":
            return packed(model)
        return torch.cat([logits(part)(model) for part in ids.split([22, 18], 1)], 1)

    assert_within_bf16_error(tiny_model(place=place), run)


@on_hopper
@pytest.mark.parametrize("additive", [False, True])
def test_a_mask_of_rank_four_replaces_the_causal_one(device, additive):
    place = place_of(device)
    ids = random_ids(1, TOKENS, place)
    prefix_lm = torch.ones(1, 1, TOKENS, TOKENS, dtype=torch.bool, device=place).tril()
    prefix_lm[..., :10] = True

    @torch.no_grad()
    def run(model):
        bias = torch.where(prefix_lm, 0, torch.finfo(torch.bfloat16).min).to(model.dtype)
        return model(ids, attention_mask=bias if additive else prefix_lm).logits

    assert_within_bf16_error(tiny_model(place=place), run)


def test_float32_weights_run_under_autocast():
    ids = random_ids(2, TOKENS)

    def run(model):
        with torch.autocast("cpu", enabled=model.dtype == torch.bfloat16):
            return logits(ids)(twin(model, model.config._attn_implementation, torch.float32))

    with fa4.simulator("sm_90a"):
        assert_within_bf16_error(tiny_model(), run)


def test_what_fa4_lacks_is_refused():
    ids, llama = random_ids(1, 4), tiny_model()
    with pytest.raises(ValueError, match="output_attentions must be False"):
        llama(ids, output_attentions=True)
    with pytest.raises(ValueError, match="output_attentions must be False"):
        tiny_model("gpt2")(ids, output_attentions=True)
    with pytest.raises(ValueError, match="block_indices must be None"):
        llama(ids, block_indices=ids)
    with pytest.raises(ValueError, match="cu_seq_lens_k must be given together"):
        llama(ids, cu_seq_lens_q=ids[0])
    with pytest.raises(ValueError, match="attention_mask must be causal or a window"):
        llama(ids, padding_mask(4, (0, 1)), cu_seq_lens_q=ids[0], cu_seq_lens_k=ids[0])
    with pytest.raises(TypeError, match=r"query must be bfloat16 or float16.*float32"):
        twin(llama, "fa4", torch.float32)(ids)


def test_a_model_with_attention_of_its_own_is_refused():
    config = transformers.BloomConfig(vocab_size=96, attn_implementation="fa4")
    with pytest.raises(ValueError, match="hands its mask to the attention interface"):
        transformers.BloomModel(config)(random_ids(1, 4))


def test_the_package_imports_neither_torch_nor_transformers():
    code = "import sys, fa4_mlir; assert not {'torch', 'transformers'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=Path(fa4.__file__).parents[1], check=True)


def test_the_guide_runs_a_real_model():
    guide = run_guide("transformers.md")
    model, prompt = guide["model"], guide["prompt"]
    expected = twin(model, "sdpa").generate(**prompt, max_new_tokens=2)
    assert "Paris" in guide["tokenizer"].decode(expected[0])
    assert torch.equal(guide["tokens"], expected)
    assert "Paris" in guide["tokenizer"].decode(guide["tokens_from_fp4"][0])
    with guide["place"]:
        assert_within_bf16_error(model, logits(prompt["input_ids"]))

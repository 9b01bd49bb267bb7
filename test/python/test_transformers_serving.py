"""Continuous batching, caches of hybrid and latent models, and models that cannot use fa4."""

import contextvars
import threading

import pytest

import fa4_mlir as fa4

torch = pytest.importorskip("torch", reason="needs PyTorch")
transformers = pytest.importorskip("transformers", reason="needs transformers")

from architectures import DECODERS  # noqa: E402
from fa4_mlir.transformers import Nvfp4Cache  # noqa: E402
from tensors import one_chip  # noqa: E402
from tiny_models import padding_mask, place_of, random_ids, tiny_model, twin  # noqa: E402

FALCON_H1 = {"mamba_d_ssm": 128, "mamba_n_heads": 2, "mamba_d_state": 16, "mamba_chunk_size": 16}
CACHED = {"falcon_h1": FALCON_H1} | {
    name: DECODERS[name] for name in ("qwen3_next", "deepseek_v3", "deepseek_v32")
}


@pytest.fixture
def threads_inherit_the_simulator(monkeypatch):
    """`generate_batch` runs the model in a thread of its own."""
    start = threading.Thread.start

    def inheriting(thread):
        context, run = contextvars.copy_context(), thread.run
        thread.run = lambda: context.run(run)
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", inheriting)


@one_chip
@pytest.mark.usefixtures("threads_inherit_the_simulator")
@pytest.mark.parametrize(
    ("kind", "settings"),
    [("llama", {}), ("gpt_oss", DECODERS["gpt_oss"]), ("gemma2", {"attn_logit_softcapping": 1.0})],
)
def test_continuous_batching(device, kind, settings, monkeypatch):
    model = tiny_model(kind, place=place_of(device), **settings).half()
    model.set_attn_implementation("paged|fa4")
    calls, attention = [], fa4.attention
    monkeypatch.setattr(fa4, "attention", lambda *x, **y: calls.append(y) or attention(*x, **y))
    prompts = [random_ids(3, 50)[n, :length].tolist() for n, length in enumerate((5, 50, 21))]
    # With 32 tokens a step, the second prompt comes in chunks beside the first one's decode.
    batching = transformers.ContinuousBatchingConfig(
        block_size=16, num_blocks=32, max_batch_tokens=32
    )
    greedy = transformers.GenerationConfig(max_new_tokens=5, do_sample=False, eos_token_id=-1)
    results = model.generate_batch(prompts, greedy, batching, progress_bar=False)

    assert len(results) == 3 and any("page_table" in options for options in calls)
    eager = twin(model, "eager", torch.float32)
    for result in results.values():
        ids = torch.tensor([result.prompt_ids + result.generated_tokens[:-1]], device=model.device)
        assert eager(ids).logits[0, -5:].argmax(-1).tolist() == result.generated_tokens


def test_the_paged_function_needs_continuous_batching():
    model = tiny_model()
    model.set_attn_implementation("paged|fa4")
    with pytest.raises(ValueError, match='use "fa4" outside generate_batch'):
        model(random_ids(1, 4))


@torch.no_grad()
def decode(model, cache, ids, mask):
    """The logits of a chunk and two single tokens after a prompt, in beams that change places."""
    model(ids[:, :-7], attention_mask=mask[:, :-7], past_key_values=cache)
    cache.reorder_cache(torch.tensor([1, 0], device=ids.device))
    ids, mask, end = ids.flip(0), mask.flip(0), ids.shape[1]
    steps = (end - 7, end - 2), (end - 2, end - 1), (end - 1, end)
    outputs = [
        model(ids[:, a:b], attention_mask=mask[:, :b], past_key_values=cache) for a, b in steps
    ]
    return torch.cat([x.logits for x in outputs], 1).double()


@one_chip
@pytest.mark.parametrize("kind", CACHED)
def test_a_quantized_cache_in_hybrid_and_latent_models(device, kind):
    place = place_of(device)
    model = tiny_model(kind, place=place, **CACHED[kind])
    inputs = random_ids(2, 40, place), padding_mask(40, (0, 0), (0, 3), place=place)
    # In float32, an indexer would choose other keys.
    eager = twin(model, "eager", None if "index_topk" in CACHED[kind] else torch.float32)
    exact = decode(eager, transformers.DynamicCache(config=eager.config), *inputs)

    def error(cache):
        return float((decode(model, cache, *inputs) - exact).norm() / exact.norm())

    def rounding(format):
        return Nvfp4Cache(model.config, key_format=format, value_format=format, latest_tokens=4)

    # With every token among the latest, it must be as good as transformers' own cache.
    unrounded = error(transformers.DynamicCache(config=model.config))
    assert error(Nvfp4Cache(model.config)) < 1.5 * unrounded
    # E4M3 rounds a value by under 3% on average, and E2M1 by under 10%.
    assert unrounded < error(rounding("mxfp8")) < error(rounding("nvfp4")) < 0.3
    assert error(rounding("mxfp8")) < 0.1


@one_chip
def test_a_latent_cache_takes_a_third_of_bf16(device):
    config = transformers.DeepseekV3Config(num_hidden_layers=1, attn_implementation="fa4")
    latent = torch.randn(1, 1, 4096, 576, generator=torch.Generator().manual_seed(0))
    latent, cache = latent.to(place_of(device), torch.bfloat16), Nvfp4Cache(config, search=False)
    for part in latent.split([4095, 1], 2):
        held = torch.cat(cache.update(part[..., :512], part[..., 512:], 0), -1)
    assert cache.nbytes < 0.34 * latent.nbytes
    for exact in slice(4), slice(-64, None):
        assert torch.equal(held[:, :, exact], latent[:, :, exact])
    assert (held - latent).float().norm(dim=3).max() < 0.12 * 576**0.5


@pytest.mark.parametrize(
    ("kind", "settings", "own"),
    [
        ("falcon", {}, "FalconAttention"),
        ("gptj", {}, "GPTJAttention"),
        ("gpt_neo", {"attention_types": [[["global"], 2]]}, "GPTNeoSelfAttention"),
    ],
)
def test_a_model_with_attention_classes_of_its_own_says_so(kind, settings, own):
    sizes = {"vocab_size": 8, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 1}
    config = transformers.AutoConfig.for_model(kind, **sizes, **settings)
    with pytest.raises(ValueError, match=f"computes attention in {own}; use one of eager"):
        transformers.AutoModelForCausalLM.from_config(config, attn_implementation="fa4")

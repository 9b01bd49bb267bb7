"""The whole engine generates through our back ends, and compiles nothing while it does."""

import functools
import re
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
import vllm
from vllm.model_executor.layers.attention import Attention

import fa4_mlir as fa4

SMALL = {"vocab_size": 128, "hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
DECODER = SMALL | {"intermediate_size": 128, "initializer_range": 0.1, "eos_token_id": None}
CONFIGS = {
    "llama": DECODER | {"num_key_value_heads": 2, "head_dim": 128},
    "gemma2": DECODER
    | {
        "num_key_value_heads": 2,
        "head_dim": 64,
        "sliding_window": 24,
        "attn_logit_softcapping": 2.0,
    },
    "bloom": SMALL,
    "bert": SMALL | {"intermediate_size": 128},
    "deepseek_v3": DECODER
    | {"num_key_value_heads": 4, "q_lora_rank": 64, "first_k_dense_replace": 2}
    | {"initializer_range": 0.05},
}
# With 64 tokens a step, the second prompt comes in chunks beside the first one's decode.
PROMPTS = 9, 100, 30


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    @functools.cache
    def save(name):
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(name, **CONFIGS[name])
        auto = transformers.AutoModel if name == "bert" else transformers.AutoModelForCausalLM
        auto.from_config(config).bfloat16().save_pretrained(folder := tmp_path_factory.mktemp(name))
        return str(folder)

    return save


def host_options(tokens=64):
    """What differs from a GPU's defaults."""
    return {
        "enforce_eager": True,
        "compilation_config": {"custom_ops": ["none"]},
        "kv_cache_memory_bytes": 1 << 23,
        "max_model_len": 400,
        "max_num_seqs": 4,
        "max_num_batched_tokens": tokens,
        "block_size": 16,
    }


def start(model, backend="FA4_MLIR", tokens=64, **options):
    options = host_options(tokens) | {"dtype": "bfloat16"} | options
    options["skip_tokenizer_init"] = "tokenizer" not in options
    return vllm.LLM(model, attention_backend=backend, **options)


def random_prompts(lengths=PROMPTS):
    return [np.random.default_rng(n).integers(3, 128, n).tolist() for n in lengths]


def generate(engine, prompts, count=6):
    greedy = vllm.SamplingParams(temperature=0, max_tokens=count, detokenize=False, logprobs=0)
    with fa4.settings(allow_compile=False):
        results = engine.generate(
            [{"prompt_token_ids": x} for x in prompts], greedy, use_tqdm=False
        )
    return [result.outputs[0] for result in results]


def assert_matches_transformers(model, prompts, outputs):
    eager = transformers.AutoModelForCausalLM.from_pretrained(
        model, dtype=torch.float32, attn_implementation="eager"
    )
    for prompt, output in zip(prompts, outputs, strict=True):
        with torch.no_grad():
            logits = eager(torch.tensor([[*prompt, *output.token_ids[:-1]]])).logits
        assert logits[0, len(prompt) - 1 :].argmax(-1).tolist() == list(output.token_ids)


@pytest.mark.parametrize("chip", ["sm_90a", "sm_100a"])
def test_prefill_decode_and_mixed_steps(saved, shadow):
    model, prompts = saved("llama"), random_prompts()
    engine = start(model, dtype="float16")
    assert_matches_transformers(model, prompts, generate(engine, prompts))
    assert {"prefill", "chunk", "decode", "mixed"} <= set(shadow.steps)
    # The second time, most of each prompt is in the prefix cache.
    assert_matches_transformers(model, prompts, generate(engine, prompts))


@pytest.mark.parametrize(
    ("cache", "chip"),
    [("fp8", "sm_90a"), ("fp8_e5m2", "sm_90a"), ("nvfp4", "sm_90a"), ("nvfp4", "sm_100a")],
)
def test_quantized_caches(saved, shadow, cache):
    engine = start(saved("llama"), kv_cache_dtype=cache)
    layers = engine.llm_engine.vllm_config.compilation_config.static_forward_context.values()
    for layer in layers:
        layer._k_scale.fill_(0.25), layer._v_scale.fill_(0.03)
        assert layer.kv_cache.shape[-1] * layer.kv_cache.itemsize == (
            144 if cache == "nvfp4" else 256
        )
    generate(engine, random_prompts())
    assert {"prefill", "chunk", "decode", "mixed"} <= set(shadow.steps)


def test_speculative_decoding(saved, shadow):
    model, prompts = saved("llama"), random_prompts()
    drafter = {"model": model, "num_speculative_tokens": 3, "attention_backend": "FA4_MLIR"}
    engine = start(model, dtype="float16", speculative_config=drafter | {"method": "draft_model"})
    assert_matches_transformers(model, prompts, generate(engine, prompts, 10))
    assert shadow.steps["draft"]


def test_sliding_windows_and_softcap(saved, shadow):
    model, prompts = saved("gemma2"), random_prompts()
    shadow.options["softcap"] = 2.0
    assert_matches_transformers(model, prompts, generate(start(model), prompts))
    assert shadow.steps["window"]


def test_sinks(saved, shadow, monkeypatch):
    """The models that have sinks have experts too, whose kernels need a GPU."""
    sinks = torch.tensor([3, -1, 0.5, 2], dtype=torch.bfloat16)
    monkeypatch.setattr(
        Attention, "__init__", functools.partialmethod(Attention.__init__, sinks=sinks)
    )
    shadow.options["sinks"] = sinks.float().numpy()
    generate(start(saved("llama")), random_prompts())
    assert shadow.steps["mixed"]


def test_alibi(saved):
    model, prompts = saved("bloom"), random_prompts()
    assert_matches_transformers(model, prompts, generate(start(model), prompts))


def test_an_encoder(saved, shadow):
    engine = start(
        saved("bert"), tokens=400, runner="pooling", tokenizer="google-bert/bert-base-uncased"
    )
    with fa4.settings(allow_compile=False):
        engine.embed([{"prompt_token_ids": x} for x in random_prompts()], use_tqdm=False)
    assert shadow.steps["prefill"]


def test_latent_attention(saved, shadow):
    model, prompts = saved("deepseek_v3"), random_prompts((9, 330, 30))
    engine = start(model, "FA4_MLIR_MLA", tokens=160, dtype="float16")
    assert_matches_transformers(model, prompts, generate(engine, prompts))
    assert {"prefill", "decode", "mixed", "expanded", "context"} <= set(shadow.steps)


@pytest.mark.parametrize("cache", ["fp8", "fp8_ds_mla"])
def test_quantized_latent_caches(saved, shadow, cache):
    engine = start(saved("deepseek_v3"), "FA4_MLIR_MLA", tokens=160, kv_cache_dtype=cache)
    generate(engine, random_prompts((9, 100, 30, 60)))
    assert {"prefill", "chunk", "decode", "mixed"} <= set(shadow.steps)


@pytest.mark.parametrize(
    ("name", "backend"), [("llama", "FA4_MLIR"), ("deepseek_v3", "FA4_MLIR_MLA")]
)
def test_batch_invariance(saved, shadow, monkeypatch, name, backend):
    """The host's matrix products are not invariant, so this asks only that the flag arrives."""
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", "1")
    engine = start(saved(name), backend, tokens=160)
    asked, attention = [], fa4.attention
    monkeypatch.setattr(
        "fa4_mlir.vllm._layers.attention",
        lambda *qkv, **options: (
            asked.append(options["batch_invariant"]) or attention(*qkv, **options)
        ),
    )
    generate(engine, random_prompts((9, 200)))
    assert asked and all(asked) and not shadow.steps["expanded"]


def test_what_is_lacking_is_refused_at_the_start(saved):
    with pytest.raises(ValueError, match="a quantized cache needs heads of a multiple of 32"):
        start(saved("llama"), kv_cache_dtype="nvfp4", hf_overrides={"head_dim": 80})


def test_the_guide(monkeypatch):
    """It downloads a real model."""
    guide = (Path(__file__).parents[2] / "docs/vllm.md").read_text()
    options = host_options() | {"kv_cache_memory_bytes": 1 << 25}
    monkeypatch.setattr(vllm, "LLM", functools.partial(vllm.LLM, **options))
    exec(re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1], variables := {})
    (result,) = variables["results"]
    assert_matches_transformers(variables["model"], [result.prompt_token_ids], result.outputs)

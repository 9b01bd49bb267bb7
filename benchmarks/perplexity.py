"""How far a quantized KV cache moves a language model's predictions, and what it holds.

It runs fa4's kernels on the GPU if there is one, and otherwise in the simulator.
"""

import argparse
import contextlib
from pydoc_data.topics import topics
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import fa4_mlir as fa4
from capture_attention import MODEL
from fa4_mlir.transformers import Nvfp4Cache

# Chapters of Python's language reference, which comes with the interpreter.
CHAPTERS = "execmodel", "objects"
PROMPT_TOKENS = 64
MAX_TOKENS = 4096
# The keywords of Nvfp4Cache, or None for transformers' own cache.
CASES: dict[str, dict[str, Any] | None] = {
    "bf16": None,
    "default": {},
    "uncentred": {"center_keys": False},
    "mxfp8-keys": {"key_format": "mxfp8"},
    "plain": {"center_keys": False, "search": False, "first_tokens": 0, "latest_tokens": 0},
}


def make_cache(config: Any, keywords: dict[str, Any] | None) -> Any:
    return DynamicCache(config=config) if keywords is None else Nvfp4Cache(config, **keywords)


def predict(model: Any, keywords: dict[str, Any] | None, texts: list[torch.Tensor]) -> torch.Tensor:
    """The log-probabilities of each token that is predicted by reading the cache."""
    logits = []
    for ids in texts:
        cache = make_cache(model.config, keywords)
        model(ids[None, :PROMPT_TOKENS], past_key_values=cache, logits_to_keep=1)
        # All in one call, whose queries read each key in the precision that decode steps would.
        logits.append(model(ids[None, PROMPT_TOKENS:-1], past_key_values=cache).logits[0])
    return torch.cat(logits).float().log_softmax(1)


def describe_bits(model: Any, keywords: dict[str, Any] | None) -> str:
    """For each value of one layer at MAX_TOKENS: all its memory, and the unused quantized rows."""
    if keywords is None:
        return "16 | 0"
    usual, cache = DynamicCache(config=model.config), Nvfp4Cache(model.config, **keywords)
    model(torch.zeros(1, 1, dtype=torch.long, device=model.device), past_key_values=usual)
    first: Any = usual.layers[0]
    k, v = (x.expand(-1, -1, MAX_TOKENS, -1) for x in (first.keys, first.values))
    cache.update(k, v, 0)
    layer: Any = cache.layers[0]
    rows = [y for x in (layer.keys, layer.values) for y in (x.codes, x.scales) if y is not None]
    spare = sum(x[:, MAX_TOKENS - layer.dropped_tokens :].nbytes for x in rows)
    return " | ".join(f"{8 * n / (k.numel() + v.numel()):.2f}" for n in (cache.nbytes, spare))


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--chapters", nargs="+", choices=topics, default=CHAPTERS, metavar="TOPIC")
    arguments = parser.parse_args()
    name, on_gpu = arguments.model, torch.cuda.is_available()
    device = "cuda" if on_gpu else "cpu"
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16).to(device)
    tokenizer = AutoTokenizer.from_pretrained(name)
    # The manual's line breaks and indentation are not part of its prose.
    prose = (" ".join(topics[chapter].split()) for chapter in arguments.chapters)
    limit = min(MAX_TOKENS, model.config.max_position_embeddings)
    texts = [torch.tensor(tokenizer.encode(text)[:limit], device=device) for text in prose]
    targets = torch.cat([ids[PROMPT_TOKENS + 1 :] for ids in texts])

    def losses(predictions: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.nll_loss(predictions, targets, reduction="none")

    place = torch.cuda.get_device_name() if on_gpu else "the sm_90a simulator"
    model.set_attn_implementation("sdpa")
    baseline = predict(model, None, texts)
    print(f"{name}, {len(targets)} tokens, on {place}")
    print(f"In bf16 by SDPA, the perplexity is {losses(baseline).mean().exp():.2f}.\n")
    print("| Cache | KL divergence | Perplexity | Bits a value | Of those, spare |")
    print("|---|---|---|---|---|")
    model.set_attn_implementation("fa4")
    with contextlib.nullcontext() if on_gpu else fa4.simulator("sm_90a"):
        for case in arguments.cases:
            predictions = predict(model, CASES[case], texts)
            divergence = (baseline.exp() * (baseline - predictions)).sum(1).mean()
            extra = losses(predictions) - losses(baseline)
            change = f"{extra.mean().expm1():+.1%} ± {extra.std() / len(extra) ** 0.5:.1%}"
            bits = describe_bits(model, CASES[case])
            print(f"| {case} | {divergence:.4f} | {change} | {bits} |", flush=True)


if __name__ == "__main__":
    main()

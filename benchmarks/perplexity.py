"""A language model's perplexity with its keys and values cached in bf16 and in NVFP4.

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
CASES = {
    "bf16, by SDPA": ("sdpa", lambda config: DynamicCache(config=config)),
    "bf16": ("fa4", lambda config: DynamicCache(config=config)),
    "NVFP4": ("fa4", Nvfp4Cache),
    "NVFP4, `center_keys=True`": ("fa4", lambda config: Nvfp4Cache(config, center_keys=True)),
}


@torch.no_grad()
def losses(model: Any, cache: Any, ids: torch.Tensor) -> torch.Tensor:
    """Of each token that is predicted by reading the cache, in nats."""
    model(ids[None, :PROMPT_TOKENS], past_key_values=cache, logits_to_keep=1)
    # All in one call, whose queries read the same rounded keys as decode steps would.
    logits = model(ids[None, PROMPT_TOKENS:-1], past_key_values=cache).logits[0]
    targets = ids[PROMPT_TOKENS + 1 :]
    return torch.nn.functional.cross_entropy(logits.float(), targets, reduction="none")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL, help="a name on the hub, or a folder")
    name = parser.parse_args().model
    on_gpu = torch.cuda.is_available()
    device = "cuda" if on_gpu else "cpu"
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16).to(device)
    tokenizer = AutoTokenizer.from_pretrained(name)
    # The manual's line breaks and indentation are not part of its prose.
    texts = [" ".join(topics[chapter].split()) for chapter in CHAPTERS]
    sequences = [torch.tensor(tokenizer.encode(text), device=device) for text in texts]

    scored = sum(len(ids) - PROMPT_TOKENS - 1 for ids in sequences)
    place = torch.cuda.get_device_name() if on_gpu else "the sm_90a simulator"
    print(f"{name}, {scored} tokens, on {place}\n")
    print("| K and V | Perplexity | Change |\n|---|---|---|")
    baseline = None
    with contextlib.nullcontext() if on_gpu else fa4.simulator("sm_90a"):
        for case, (implementation, make_cache) in CASES.items():
            model.set_attn_implementation(implementation)
            loss = torch.cat([losses(model, make_cache(model.config), ids) for ids in sequences])
            change = ""
            if baseline is None:
                baseline = loss
            else:
                extra = loss - baseline
                change = f"{extra.mean().expm1():+.1%} ± {extra.std() / scored**0.5:.1%}"
            print(f"| {case} | {loss.mean().exp():.2f} | {change} |", flush=True)


if __name__ == "__main__":
    main()

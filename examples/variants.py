"""Six attention variants, each as keywords: `fa4.attention(q, k, v, **alibi(slopes))`.

Arrays are of q's kind, NumPy or PyTorch. Kernels read them at run time, so new contents
compile nothing, whereas each Python number is part of a kernel.
Run this file to try them all on the simulator.
"""

from typing import Any

import numpy as np

import fa4_mlir as fa4

Keywords = dict[str, Any]


def alibi(slopes: Any) -> Keywords:
    """Causal, and scores fall with distance. `slopes` is float32 `[heads]`."""

    def score_mod(score, b, h, query, key):
        return score + slopes[h] * (key - query - fa4.query_offset(b))

    return {"score_mod": score_mod, "causal": True}


def softcap(cap: float) -> Keywords:
    """Causal, and each score becomes `cap * tanh(score / cap)`."""
    return {"softcap": cap, "causal": True}


def prefix_lm(prefix_lengths: Any) -> Keywords:
    """All queries see a prefix, and the rest is causal. `prefix_lengths` is int32 `[batch]`."""

    def mask_mod(b, h, query, key):
        return (key < prefix_lengths[b]) | (key <= query + fa4.query_offset(b))

    return {"mask_mod": mask_mod}


def documents(ids: Any) -> Keywords:
    """Causal self-attention within each document. `ids` is int32 `[batch, tokens]`.

    The mask depends on data, so each call first classifies its tiles. To do that once for all
    layers, pass `mask=fa4.tile_map(q, k, mask_mod=mask_mod)` in place of the `mask_mod`.
    """

    def mask_mod(b, h, query, key):
        return ids[b, query] == ids[b, key]

    return {"mask_mod": mask_mod, "causal": True}


def window_with_sink_tokens(window: int, sink_tokens: int) -> Keywords:
    """A query sees itself, the `window` keys before it, and the first `sink_tokens` keys."""

    def mask_mod(b, h, query, key):
        return (key < sink_tokens) | (key >= query + fa4.query_offset(b) - window)

    return {"mask_mod": mask_mod, "causal": True}


def neighbourhood(width: int, radius: int) -> Keywords:
    """Tokens are an image's pixels, row by row. Each sees the square around it."""

    def mask_mod(b, h, query, key):
        near_row = abs(query // width - key // width) <= radius
        near_column = abs(query % width - key % width) <= radius
        return near_row & near_column

    return {"mask_mod": mask_mod}


def main() -> None:
    q, k, v = np.random.default_rng(0).standard_normal((3, 1, 256, 2, 64)).astype(np.float16)
    examples = {
        "ALiBi": alibi(np.float32([1 / 16, 1 / 256])),
        "softcap": softcap(50.0),
        "prefix LM": prefix_lm(np.int32([100])),
        "documents": documents(np.repeat(np.int32([[0, 1, 2]]), [60, 150, 46], axis=1)),
        "window with sink tokens": window_with_sink_tokens(64, 4),
        "neighbourhood": neighbourhood(16, 2),
    }
    with fa4.simulator("sm_100a"):
        for name, keywords in examples.items():
            out, lse = fa4.attention(q, k, v, return_lse=True, **keywords)
            print(f"{name}: output {out.shape}, mean log-sum-exp {lse.mean():.3f}")


if __name__ == "__main__":
    main()

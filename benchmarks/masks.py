"""Times programmable scores and masks beside compiled FlexAttention. The method is method.py's.

Data are random bf16: batch 4, 16 heads, dim 128, 8192 tokens. FlexAttention gets contiguous
inputs in its own layout, and a block mask that is built outside the timing. A plain call of
fa4 includes whatever classifying of tiles its mask needs.
"""

import argparse
import random
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import fa4_mlir as fa4
from caches import describe_gpu
from method import milliseconds

sys.path.append(str(Path(__file__).parents[1] / "examples"))

import variants

BATCH, TOKENS, HEADS, DIM = 4, 8192, 16, 128
WINDOW, SINK_TOKENS = 1024, 4
IMAGE_WIDTH, RADIUS = 128, 6
CAP = 50.0

Operands = list[torch.Tensor]


class Case(NamedTuple):
    """fa4's keywords, and the same attention as it is usually written for FlexAttention."""

    keywords: dict[str, Any]
    score_mod: Callable[..., torch.Tensor] | None = None
    mask_mod: Callable[..., torch.Tensor] | None = None
    mask_differs_by_sequence: bool = False
    needs_tile_map: bool = False


def causal(b, h, i, j):
    return j <= i


def alibi() -> Case:
    slopes = torch.exp2(-8 * torch.arange(1, HEADS + 1, device="cuda") / HEADS)
    return Case(variants.alibi(slopes), lambda s, b, h, i, j: s + slopes[h] * (j - i), causal)


def softcap() -> Case:
    return Case(variants.softcap(CAP), lambda s, b, h, i, j: CAP * torch.tanh(s / CAP), causal)


def prefix_lm() -> Case:
    lengths = torch.tensor([1000, 1350, 1700, 2050], dtype=torch.int32, device="cuda")
    return Case(
        variants.prefix_lm(lengths),
        mask_mod=lambda b, h, i, j: (j < lengths[b]) | (j <= i),
        mask_differs_by_sequence=True,
    )


def document_ids() -> torch.Tensor:
    """Documents have 1024 tokens on average."""
    rng = random.Random(0)
    ids: list[list[int]] = [[] for _ in range(BATCH)]
    for row in ids:
        while len(row) < TOKENS:
            row += [len(row)] * rng.randint(128, 1920)
    return torch.tensor([row[:TOKENS] for row in ids], dtype=torch.int32, device="cuda")


def documents() -> Case:
    ids = document_ids()
    return Case(
        variants.documents(ids),
        mask_mod=lambda b, h, i, j: (ids[b, i] == ids[b, j]) & (j <= i),
        mask_differs_by_sequence=True,
        needs_tile_map=True,
    )


def window_with_sink_tokens() -> Case:
    return Case(
        variants.window_with_sink_tokens(WINDOW, SINK_TOKENS),
        mask_mod=lambda b, h, i, j: ((j < SINK_TOKENS) | (i - j <= WINDOW)) & (j <= i),
    )


def neighbourhood() -> Case:
    keywords = variants.neighbourhood(IMAGE_WIDTH, RADIUS)
    return Case(keywords, mask_mod=keywords["mask_mod"], needs_tile_map=True)


def dense_bias() -> Case:
    bias = torch.randn(HEADS, TOKENS, TOKENS, dtype=torch.bfloat16, device="cuda")
    return Case({"bias": bias[None]}, lambda s, b, h, i, j: s + bias[h, i, j])


def mask_tensor() -> Case:
    """The documents of one sequence, written out."""
    ids = document_ids()[0]
    mask = (ids[:, None] == ids).tril()
    return Case({"mask": mask}, mask_mod=lambda b, h, i, j: mask[i, j], needs_tile_map=True)


EXAMPLES = [alibi, softcap, prefix_lm, documents, window_with_sink_tokens, neighbourhood]
TENSORS = [dense_bias, mask_tensor]


def random_operands(tokens: int) -> Operands:
    shape = BATCH, tokens, HEADS, DIM
    return [torch.randn(shape, dtype=torch.bfloat16, device="cuda") for _ in range(3)]


def check_agreement(name: str, actual: torch.Tensor, expected: torch.Tensor) -> None:
    difference = ((actual.float() - expected.float()).norm() / expected.float().norm()).item()
    if not difference < 6e-3:
        raise SystemExit(f"{name}: results differ by {difference:.1e}")


def flex_call(case: Case, qkv: Operands) -> Callable[[], torch.Tensor]:
    # Each case recompiles, and past a limit dynamo would silently stop compiling.
    torch.compiler.reset()
    compiled = torch.compile(flex_attention, dynamic=False)
    block_mask = None
    if case.mask_mod:
        batch = BATCH if case.mask_differs_by_sequence else None
        block_mask = create_block_mask(case.mask_mod, batch, None, TOKENS, TOKENS, device="cuda")
    q, k, v = (x.transpose(1, 2).contiguous() for x in qkv)
    return lambda: compiled(q, k, v, score_mod=case.score_mod, block_mask=block_mask).transpose(
        1, 2
    )


def tile_map_call(case: Case, qkv: Operands) -> Callable[[], torch.Tensor]:
    keywords = dict(case.keywords)
    masks = {name: keywords.pop(name, None) for name in ("mask_mod", "mask")}
    return partial(fa4.attention, *qkv, mask=fa4.tile_map(*qkv[:2], **masks), **keywords)


def run_beside_flex(name: str, case: Case, qkv: Operands, *, flex: bool) -> float | None:
    """Prints one row of the table and returns our speed over FlexAttention's."""
    plain = partial(fa4.attention, *qkv, **case.keywords)
    others = {}
    if case.needs_tile_map:
        others["tile map"] = tile_map_call(case, qkv)
    if flex:
        others["flex"] = flex_call(case, qkv)
    out = plain()
    for other, call in others.items():
        check_agreement(f"{name} and {other}", out, call())

    ours, *rest = milliseconds(plain, *others.values())
    times = dict(zip(others, rest, strict=True))
    ratio = times["flex"] / ours if flex else None
    cells = [f"{ms:.3f}" if ms else "" for ms in (ours, times.get("tile map"), times.get("flex"))]
    print_row(name, *cells, f"{ratio:.2f}" if ratio else "")
    return ratio


def beside_causal(qkv: Operands, expected: torch.Tensor, **keywords: Any) -> list[float]:
    call = partial(fa4.attention, *qkv, **keywords)
    check_agreement(", ".join(keywords), call(), expected)
    return milliseconds(call, partial(fa4.attention, *qkv, causal=True))


def causal_mask_mod(qkv: Operands) -> list[float]:
    return beside_causal(qkv, fa4.attention(*qkv, causal=True), mask_mod=causal)


def sinks(qkv: Operands) -> list[float]:
    logits = torch.linspace(0, 8, HEADS, device="cuda")
    out, lse = fa4.attention(*qkv, causal=True, return_lse=True)
    share_of_keys = torch.sigmoid(lse.transpose(1, 2) - logits)[..., None]
    return beside_causal(qkv, out * share_of_keys, causal=True, sinks=logits)


def run_time_scale(qkv: Operands) -> list[float]:
    scale = torch.tensor(DIM**-0.5, device="cuda")
    return beside_causal(qkv, fa4.attention(*qkv, causal=True), causal=True, scale=scale)


def long_window(qkv: Operands) -> list[float]:
    longer = random_operands(10 * TOKENS)
    for whole, start in zip(longer, qkv, strict=True):
        whole[:, :TOKENS] = start
    long, short = (partial(fa4.attention, *x, window=(WINDOW, 0)) for x in (longer, qkv))
    check_agreement("long_window", long()[:, :TOKENS], short())
    return milliseconds(long, short)


# Each of these times a call and its yardstick.
YARDSTICKS = {
    causal_mask_mod: "`causal=True`",
    long_window: f"`window=({WINDOW}, 0)` at a tenth of the {10 * TOKENS} tokens",
    sinks: "`causal=True`",
    run_time_scale: "`causal=True`",
}


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def flex_table(makers: list[Callable[[], Case]], qkv: Operands, *, flex: bool) -> list[float]:
    if makers:
        print_header("case", "fa4", "fa4, reused tile map", "FlexAttention", "ratio")
    ratios = [run_beside_flex(make.__name__, make(), qkv, flex=flex) for make in makers]
    return [ratio for ratio in ratios if ratio]


def main() -> None:
    names = [case.__name__ for case in (*EXAMPLES, *YARDSTICKS, *TENSORS)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=names, default=names, help="only these")
    parser.add_argument("--skip-flex", action="store_true", help="it is slow to compile")
    options = parser.parse_args()
    examples, comparisons, tensors = (
        [case for case in group if case.__name__ in options.cases]
        for group in (EXAMPLES, YARDSTICKS, TENSORS)
    )

    torch.manual_seed(0)
    qkv = random_operands(TOKENS)
    print(f"{describe_gpu()} ms")
    if ratios := flex_table(examples, qkv, flex=not options.skip_flex):
        print(f"\ngeometric mean of the ratios: {geometric_mean(ratios):.2f}")
    if comparisons:
        print_header("case", "fa4", "yardstick", "its time", "fa4 / yardstick")
    for compare in comparisons:
        ours, yardstick = compare(qkv)
        cells = f"{ours:.3f}", YARDSTICKS[compare], f"{yardstick:.3f}", f"{ours / yardstick:.3f}"
        print_row(compare.__name__, *cells)
    flex_table(tensors, qkv, flex=not options.skip_flex)


if __name__ == "__main__":
    main()

"""Trains one small transformer twice on a GPU, with fa4 and with SDPA, and compares the losses.

It learns to predict the next byte of a text, by default Python's own `argparse.py`. Both runs
start from the same weights and see the same batches.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import torch
from torch import nn

import fa4_mlir as fa4

LAYERS, HEADS, KV_HEADS, DIM = 4, 4, 2, 64
WIDTH = HEADS * DIM
BATCH, TOKENS, STEPS = 16, 512, 200
REPORT_EVERY = 20

# Causal attention over `[batch, tokens, heads, dim]`.
Attention = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


def with_fa4(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return fa4.attention(q, k, v, causal=True)


def with_sdpa(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    heads_first = (x.transpose(1, 2) for x in (q, k, v))
    out = nn.functional.scaled_dot_product_attention(*heads_first, is_causal=True, enable_gqa=True)
    return out.transpose(1, 2)


def rotate(x: torch.Tensor) -> torch.Tensor:
    """Rotary position embedding."""
    rates = 10000 ** -torch.arange(0, 1, 2 / DIM, device=x.device)
    angles = (torch.arange(x.shape[1], device=x.device)[:, None] * rates)[:, None]
    a, b = x.chunk(2, dim=-1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([a * cos - b * sin, a * sin + b * cos], dim=-1).to(x.dtype)


class Block(nn.Module):
    def __init__(self, attention: Attention) -> None:
        super().__init__()
        self.attention = attention
        self.qkv = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH + 2 * KV_HEADS * DIM))
        self.out = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (-1, DIM)).split([HEADS, KV_HEADS, KV_HEADS], dim=2)
        x = x + self.out(self.attention(rotate(q), rotate(k), v).flatten(2))
        return x + self.mlp(x)


def train(attention: Attention, text: bytes) -> list[float]:
    """The mean loss of each `REPORT_EVERY` steps."""
    torch.manual_seed(0)
    blocks = (Block(attention) for _ in range(LAYERS))
    model = nn.Sequential(
        nn.Embedding(256, WIDTH), *blocks, nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 256)
    ).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-4)
    windows = torch.tensor(list(text), device="cuda").unfold(0, TOKENS + 1, 1)

    losses = []
    for _ in range(STEPS):
        batch = windows[torch.randint(len(windows), (BATCH,))]
        with torch.autocast("cuda", torch.bfloat16):
            loss = nn.functional.cross_entropy(model(batch[:, :-1]).mT, batch[:, 1:])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return [fmean(losses[first : first + REPORT_EVERY]) for first in range(0, STEPS, REPORT_EVERY)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="?", type=Path, default=Path(argparse.__file__))
    path = parser.parse_args().text
    if not path.is_file() or len(text := path.read_bytes()) <= TOKENS:
        parser.error(f"{path} must be a file of more than {TOKENS} bytes")
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")

    print("| steps | loss with fa4 | with SDPA | difference |\n|---|---|---|---|")
    runs = zip(train(with_fa4, text), train(with_sdpa, text), strict=True)
    for report, (ours, theirs) in enumerate(runs, start=1):
        step = report * REPORT_EVERY
        print(f"| {step} | {ours:.4f} | {theirs:.4f} | {ours / theirs - 1:+.2%} |")


if __name__ == "__main__":
    main()

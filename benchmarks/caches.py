"""What the serving benchmarks share: caches, cuDNN's decode, and a float64 reference."""

import math
from collections.abc import Callable

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import fa4_mlir as fa4

HEADS, KV_HEADS, DIM = 32, 8, 128
# On each row's relative L2 error, as in the tests.
ROW_BOUND = 1.6e-2
_CHUNK = 1 << 16

Cache = torch.Tensor | fa4.QuantizedTensor


def describe_gpu() -> str:
    return (
        f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, "
        f"cuDNN {torch.backends.cudnn.version()}; measured"
    )


def cudnn_decode(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        heads_first = (x.transpose(1, 2) for x in (q, k, v))
        out = torch.nn.functional.scaled_dot_product_attention(*heads_first, enable_gqa=True)
    return out.transpose(1, 2)


def map_rows(x: Cache, change: Callable[[torch.Tensor], torch.Tensor]) -> Cache:
    """Rearranges a tensor, or codes and scales alike."""
    if isinstance(x, torch.Tensor):
        return change(x)
    scales = None if x.scales is None else change(x.scales)
    return fa4.QuantizedTensor(change(x.codes), scales, x.global_scale, x.format)


def cache_bytes(x: Cache) -> int:
    if isinstance(x, torch.Tensor):
        return x.nbytes
    return x.codes.nbytes + getattr(x.scales, "nbytes", 0)


def reference(
    q: torch.Tensor, k: Cache, v: Cache, *, sequence: int = 0, last_key: torch.Tensor | None = None
) -> torch.Tensor:
    """Attention of `[rows, heads, dim]` over one sequence, each row up to its `last_key`."""
    _, keys, kv_heads, dim = k.shape
    grouped = q.double().unflatten(1, (kv_heads, -1)) / math.sqrt(dim)
    out, lse = torch.zeros_like(grouped), torch.full_like(grouped[..., :1], -math.inf)
    for start in range(0, keys, _CHUNK):
        chunk_k, chunk_v = (_values(x, sequence, start) for x in (k, v))
        scores = torch.einsum("rhgd,khd->rhgk", grouped, chunk_k)
        if last_key is not None:
            positions = torch.arange(start, start + len(chunk_k), device=q.device)
            scores.masked_fill_(positions > last_key[:, None, None, None], -math.inf)
        earlier, lse = lse, torch.logaddexp(lse, scores.logsumexp(-1, keepdim=True))
        part = torch.einsum("rhgk,khd->rhgd", (scores - lse).exp(), chunk_v)
        out = out * (earlier - lse).exp() + part
    return out.flatten(1, 2)


def _values(x: Cache, sequence: int, start: int) -> torch.Tensor:
    chunk = map_rows(x, lambda part: part[sequence, start : start + _CHUNK])
    return (chunk if isinstance(chunk, torch.Tensor) else chunk.dequantize()).double()


def check_rows(label: str, actual: torch.Tensor, expected: torch.Tensor) -> float:
    """Returns the worst row's error, or exits if that is too large."""
    errors = (actual.double() - expected).norm(dim=-1) / expected.norm(dim=-1)
    worst = errors.max().item()
    if not worst <= ROW_BOUND:
        raise SystemExit(f"{label}: a row is wrong by {worst:.1e}")
    return worst

"""Which tokens a rank holds: of `2 * ranks` equal chunks, one from each end."""

import torch
import torch.distributed as dist

from ..torch._arrays import needs_gradient
from ._agreement import check_same_call
from ._ring import Ring


def chunk_starts(rank: int, ranks: int, tokens: int) -> tuple[int, int]:
    """Where in the whole sequence the two halves of a rank's `tokens` start."""
    return rank * (tokens // 2), (2 * ranks - 1 - rank) * (tokens // 2)


def shard(x: torch.Tensor, dim: int = 1, *, group: dist.ProcessGroup | None = None) -> torch.Tensor:
    """This rank's tokens of a whole sequence, which lies along `dim`. Nothing is communicated."""
    ring = Ring(group)
    chunks = _split(x, dim, 2 * ring.size)
    return torch.cat([chunks[ring.rank], chunks[-1 - ring.rank]], dim)


def unshard(
    x: torch.Tensor, dim: int = 1, *, group: dist.ProcessGroup | None = None
) -> torch.Tensor:
    """The whole sequence on every rank, from each one's shard. It has no gradient."""
    ring = Ring(group)
    check_same_call(ring, "unshard", x=x, dim=dim, requires_grad=needs_gradient(x))
    _split(x, dim, 2)
    if needs_gradient(x):
        raise ValueError(
            "x must not require grad, got one that does; detach it, or take the loss on the shard"
        )
    x = x.contiguous()
    shards = [torch.empty_like(x) for _ in range(ring.size)]
    dist.all_gather(shards, x, group)
    early, late = zip(*(_split(part, dim, 2) for part in shards), strict=True)
    return torch.cat([*early, *reversed(late)], dim)


def _split(x: torch.Tensor, dim: int, count: int) -> tuple[torch.Tensor, ...]:
    if not isinstance(x, torch.Tensor):
        raise TypeError(f"x must be a torch tensor, got {type(x).__name__}")
    if not -x.ndim <= dim < x.ndim:
        raise ValueError(f"dim must be an axis of x's shape {tuple(x.shape)}, got {dim}")
    if x.shape[dim] % count:
        raise ValueError(
            f"x must have a multiple of {count} tokens along dim {dim}, got shape {tuple(x.shape)}"
        )
    return x.tensor_split(count, dim)

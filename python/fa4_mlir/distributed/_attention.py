"""Ring attention: queries stay where they are, and keys and values visit every rank."""

import contextvars
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

import fa4_mlir as fa4

from .._api.backward import check_differentiable
from .._api.options import check
from ..torch._arrays import needs_gradient
from ..torch._eager import draw_seed
from ._agreement import check_same_call
from ._blocks import Block, Visibility, visible_block
from ._ring import Ring

# Numbers each group's calls, so that ranks can tell whether they differentiate the same one.
_calls_so_far: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


def attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    *,
    causal: bool = False,
    scale: float | None = None,
    softcap: float | None = None,
    window: tuple[int | None, int | None] | None = None,
    sinks: torch.Tensor | None = None,
    cu_seqlens: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    group: dist.ProcessGroup | None = None,
) -> torch.Tensor:
    """This rank's shard of `fa4.attention` over the whole sequence, with autograd.

    Every rank of `group` calls it, and its backward pass. If their shapes, dtypes or keywords
    differ, all of them raise ValueError.

    Args:
        q: `shard` of `[batch, tokens, heads, dim]`, bfloat16 or float16.
        k: `shard` of `[batch, tokens, kv_heads, dim]`.
        v: `shard` of `[batch, tokens, kv_heads, dim_v]`.
        causal: A query sees the keys up to its own place in the whole sequence.
        scale: As in `fa4.attention`.
        softcap: As in `fa4.attention`.
        window: As in `fa4.attention`, by places in the whole sequence.
        sinks: As in `fa4.attention`. Its gradient is the share of this rank's queries.
        cu_seqlens: int32 `[documents + 1]`: where each document starts in the whole sequence, in
            every row of the batch. A token sees only its own document, or nothing if it has none.
        dropout_p: As in `fa4.attention`, with a seed from PyTorch's generator.
        group: The ranks that share the sequence; by default all.
    """
    ring = Ring(group)
    options = {
        "causal": causal,
        "scale": scale,
        "softcap": softcap,
        "window": window,
        "dropout_p": dropout_p,
    }
    place = "cuda" if getattr(q, "is_cuda", False) else "cpu"
    others = {
        "sinks": sinks,
        "cu_seqlens": cu_seqlens,
        "cu_seqlens's values": isinstance(cu_seqlens, torch.Tensor) and cu_seqlens.tolist(),
        "requires_grad": needs_gradient(q, k, v, sinks),
        "autocast": torch.is_autocast_enabled(place) and torch.get_autocast_dtype(place),
    }
    check_same_call(ring, "attention", q=q, k=k, v=v, **options, **others)
    _check_tensors(q, k, v, sinks, scale)
    scores = check(options)
    visibility = Visibility(
        scores.pop("causal", False),
        scores.pop("window", (None, None)),
        _check_offsets(cu_seqlens, q, q.shape[1] * ring.size),
    )
    if (causal or visibility.has_bounds) and (q.shape[1] % 2 or q.shape[1] != k.shape[1]):
        raise ValueError(
            "q and k must have the same even number of tokens "
            f"if {'causal' if causal else 'masked'}, as `shard` gives, "
            f"got {q.shape[1]} and {k.shape[1]}"
        )
    if others["requires_grad"]:
        check_differentiable((q, k, v), {})
    call = _Call(ring, visibility, scores, draw_seed(q) if dropout_p else None)
    out: torch.Tensor = _RingAttention.apply(q, k, v, sinks, call)  # type: ignore[no-untyped-call, unused-ignore]
    return out


def _check_tensors(q: Any, k: Any, v: Any, sinks: Any, scale: Any) -> None:
    for name, x in ("q", q), ("k", k), ("v", v):
        if not isinstance(x, torch.Tensor):
            raise TypeError(f"{name} must be a torch tensor, got {type(x).__name__}")
        if x.ndim != 4:
            raise ValueError(
                f"{name} must be [batch, tokens, heads, dim], got shape {tuple(x.shape)}"
            )
    if not (sinks is None or isinstance(sinks, torch.Tensor)):
        raise TypeError(f"sinks must be a torch tensor or None, got {type(sinks).__name__}")
    if isinstance(scale, torch.Tensor):
        raise TypeError("scale must be a number or None, got a tensor")


def _check_offsets(offsets: Any, q: torch.Tensor, length: int) -> torch.Tensor | None:
    """Returns a copy, which the backward pass can count on."""
    if offsets is None:
        return None
    if not isinstance(offsets, torch.Tensor) or offsets.dtype != torch.int32:
        given = offsets.dtype if isinstance(offsets, torch.Tensor) else type(offsets).__name__
        raise TypeError(f"cu_seqlens must be an int32 tensor, got {given}")
    values = offsets.tolist()
    if offsets.ndim != 1 or not values or [0, *values, length] != sorted([0, *values, length]):
        raise ValueError(
            f"cu_seqlens must be offsets that rise within the whole sequence's {length} tokens, "
            f"got {values!r:.200}"
        )
    return offsets.to(q.device, copy=True, memory_format=torch.contiguous_format)


class _Call(NamedTuple):
    ring: Ring
    visibility: Visibility
    # The keywords that all blocks share.
    scores: dict[str, Any]
    seed: torch.Tensor | None

    def steps(self, q: torch.Tensor, sinks: Any) -> Iterator[tuple[int, Block | None, Any]]:
        """Each one's number, its block, and the keywords of `fa4.attention` for that."""
        for step in range(self.ring.size):
            block = visible_block(self.ring, step, q, self.visibility)
            # The first block has all the queries, so it alone has the sinks.
            keywords = {
                **self.scores,
                **(block.mask if block else {}),
                "sinks": None if step else sinks,
            }
            if self.seed is not None:
                keywords["seed"] = self.seed + (self.ring.rank * self.ring.size + step)
            yield step, block, keywords


class _RingAttention(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(ctx: Any, q: Any, k: Any, v: Any, sinks: Any, call: _Call) -> Any:
        out, lse = _forward(q, k, v, sinks, call)
        ctx.save_for_backward(q, k, v, sinks, out, lse)
        ctx.call = call
        group = call.ring.group or dist.group.WORLD
        ctx.number = _calls_so_far[group] = _calls_so_far.get(group, 0) + 1
        # The backward pass may come after the simulator's `with` block, or on another thread.
        ctx.context = contextvars.copy_context()
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[misc, untyped-decorator, unused-ignore]
    def backward(ctx: Any, dout: Any) -> Any:
        check_same_call(ctx.call.ring, f"the backward pass of attention {ctx.number}", dout=dout)
        return *ctx.context.copy().run(_backward, dout, *ctx.saved_tensors, ctx.call), None


def _forward(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, sinks: torch.Tensor | None, call: _Call
) -> tuple[torch.Tensor, torch.Tensor]:
    held = [k.detach(), v.detach()]
    for step, block, keywords in call.steps(q, sinks):
        with call.ring.passing(held if step < call.ring.size - 1 else []) as arriving:
            if block:
                rows = block.queries
                # In float32, so that the output is rounded once however many ranks there are.
                part, part_lse = fa4.attention(
                    q[:, rows],
                    *(x[:, block.keys] for x in held),
                    out_dtype="float32",
                    return_lse=True,
                    **keywords,
                )
                if step == 0:
                    out, lse = part, part_lse
                else:
                    parts = [out[:, rows], part], [lse[..., rows], part_lse]
                    out[:, rows], lse[..., rows] = fa4.merge(*parts)
        held = arriving
    return out.to(q.dtype), lse


def _backward(
    dout: torch.Tensor,
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    sinks: torch.Tensor | None,
    out: torch.Tensor,
    lse: torch.Tensor,
    call: _Call,
) -> tuple[torch.Tensor | None, ...]:
    """Given the whole sequence's `out` and `lse`, the blocks' gradients simply add up."""
    dq, *sums = (x.new_zeros(x.shape, dtype=torch.float32) for x in (q, k, v))
    held, dsinks = [k.detach(), v.detach()], None
    for step, block, keywords in call.steps(q, sinks):
        # The sums for K and V follow them a step behind, so they too travel during the kernel.
        needed_next = held if step < call.ring.size - 1 else []
        with call.ring.passing(needed_next + (sums if step else [])) as arriving:
            if block:
                rows, keys = block.queries, block.keys
                found = fa4.attention_backward(
                    dout[:, rows],
                    q[:, rows],
                    held[0][:, keys],
                    held[1][:, keys],
                    out[:, rows],
                    lse[..., rows],
                    deterministic=torch.are_deterministic_algorithms_enabled(),
                    **keywords,
                )
                dq[:, rows] += found.dq
                dsinks = dsinks if step else found.dsinks
        held, sums = arriving[:2], arriving[-2:] if step else sums
        if block:
            sums[0][:, keys] += found.dk
            sums[1][:, keys] += found.dv
    with call.ring.passing([x.to(q.dtype) for x in sums]) as own_sums:
        dq = dq.to(q.dtype)
    return dq, *own_sums, dsinks

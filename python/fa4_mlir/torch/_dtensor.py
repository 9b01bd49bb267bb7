"""Attention over the DTensors of tensor and data parallelism, shard by shard."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor


def is_dtensor(x: object) -> bool:
    """Whoever holds one has imported its module, which takes a second."""
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(x, module.DTensor)


def attend(local: Callable[..., Tensor], tensors: Sequence[Any], options: Sequence[Any]) -> Tensor:
    """`local(*tensors, *options, shard)` on each rank's shards, which `shard` numbers.

    Sequences and heads are independent, so they stay sharded as the query's are. Whatever else
    is sharded is gathered first.
    """
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

    query = tensors[0]
    mesh, operands = query.device_mesh, [x for x in tensors if _has_elements(x)]
    # For each axis of the mesh, the tensors' axis that it shards, counted from the end.
    axes: list[int | None] = []
    for placement in query.placements:
        axis = placement.dim - query.ndim if type(placement) is Shard else 0
        shards = mesh.size(len(axes))
        for earlier, other in enumerate(axes):
            shards *= mesh.size(earlier) if other == axis else 1
        divides = axis < -2 and query.shape[axis] % shards == 0
        divides = divides and all(
            _is_shared(x, axis) or x.shape[axis] % shards == 0 for x in operands
        )
        axes.append(axis if divides else None)

    def to_local(x: Any) -> Any:
        if not _has_elements(x):
            return x
        if not isinstance(x, DTensor):
            x = DTensor.from_local(x, mesh, run_check=False)
        own = [Replicate() if _is_shared(x, a) else Shard(x.ndim + a) for a in axes]
        # Each shard of the query adds to the gradient of what all of them share.
        sums = [Partial() if a and _is_shared(x, a) else p for a, p in zip(axes, own, strict=True)]
        return x.redistribute(mesh, own).to_local(grad_placements=sums)

    shard = 0
    for number, axis in enumerate(axes):
        if axis is not None:
            shard = shard * mesh.size(number) + mesh.get_local_rank(number)
    out = local(*[to_local(x) for x in tensors], *options, shard)
    placements = [Replicate() if axis is None else Shard(out.ndim + axis) for axis in axes]
    return DTensor.from_local(out, mesh, placements, run_check=False)


def _has_elements(x: object) -> bool:
    return isinstance(x, Tensor) and type(x).__name__ != "CausalBias"


def _is_shared(x: Tensor, axis: int | None) -> bool:
    """Whether every shard along the axis needs all of `x`."""
    return axis is None or x.ndim < -axis or x.shape[axis] == 1

"""Passes tensors from each rank of a group to the next."""

import contextlib
from collections.abc import Iterator, Sequence

import torch
import torch.distributed as dist


class Ring:
    def __init__(self, group: dist.ProcessGroup | None) -> None:
        self.group = group
        self.rank, self.size = dist.get_rank(group), dist.get_world_size(group)
        if self.rank < 0:
            raise ValueError(f"group must include this rank, got one without {dist.get_rank()}")

    @contextlib.contextmanager
    def passing(self, tensors: Sequence[torch.Tensor]) -> Iterator[list[torch.Tensor]]:
        """Sends while the block runs. Yields the previous rank's tensors, filled once it ends."""
        if self.size == 1 or not tensors:
            yield list(tensors)
            return
        outgoing = [x.contiguous() for x in tensors]
        incoming = [torch.empty_like(x) for x in outgoing]
        sides = (dist.isend, outgoing, self.rank + 1), (dist.irecv, incoming, self.rank - 1)
        # In one batch, or NCCL would have every rank wait for its send to be received.
        transfers = dist.batch_isend_irecv(
            [
                dist.P2POp(operation, x, group=self.group, group_peer=peer % self.size, tag=tag)
                for operation, side, peer in sides
                for tag, x in enumerate(side)
            ]
        )
        try:
            yield incoming
        finally:
            # Also after an error, so that the next call does not receive these.
            for transfer in transfers:
                transfer.wait()

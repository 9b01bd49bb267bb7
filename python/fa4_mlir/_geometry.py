"""The extents of a call's scores, which a bias, a mask and a tile map must fit."""

from typing import NamedTuple

from ._arguments import Operand
from ._mlir import READABLE_ELEMENTS, tensor
from ._sequences import Sequences
from ._view import View


class Geometry(NamedTuple):
    batch: int
    heads: int
    # The most that a sequence can have: on a packed side, all the tokens.
    queries: int
    keys: int
    # The names of the index tensors that were given.
    indices: tuple[str, ...]

    @staticmethod
    def of(query: Operand, key: Operand, sequences: Sequences) -> "Geometry":
        """For shapes that have been checked."""
        offsets, table = sequences.cu_seqlens_q, sequences.page_table
        return Geometry(
            batch=offsets.shape[0] - 1 if offsets else query.shape[0],
            heads=query.shape[-2],
            queries=query.shape[-3],
            keys=key.shape[-3] * (table.shape[1] if table else 1),
            indices=tuple(name for name, view in sequences._asdict().items() if view),
        )

    def broadcast_type(self, view: View, name: str) -> str:
        """The MLIR type of a tensor that must broadcast to `[batch, heads, queries, keys]`."""
        ragged_keys = "page_table" in self.indices or "cu_seqlens_k" in self.indices
        queries = None if "cu_seqlens_q" in self.indices else self.queries
        needed = self.batch, self.heads, queries, None if ragged_keys else self.keys
        pairs = zip(reversed(view.shape), reversed(needed), strict=False)
        if len(view.shape) > 4 or any(n != 1 and full not in (n, None) for n, full in pairs):
            extents = ", ".join("any" if extent is None else str(extent) for extent in needed)
            raise ValueError(
                f"{name} must broadcast to [batch, heads, queries, keys], which is ({extents}), "
                f"got shape {view.shape}"
            )
        return tensor((1 if n == 1 else None for n in view.shape), READABLE_ELEMENTS[view.dtype])

    def check_fits(self, tile_map: "Geometry") -> None:
        if tile_map != self:
            raise ValueError(f"mask must be a tile map for {self}, got one for {tile_map}")

    def __str__(self) -> str:
        sizes = f"batch {self.batch}, {self.heads} heads, {self.queries} queries, {self.keys} keys"
        return sizes + "".join(f", {name}" for name in self.indices)

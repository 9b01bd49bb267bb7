"""The tokens that one layer of an Nvfp4Cache holds, and where each of them is."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import _quantized_rows as rows
from ._quantized_rows import Rows
from ._recipe import Recipe


class Places(NamedTuple):
    """What the kernels read of `Contents`, as int32 on the device, for each sequence."""

    # The rows in use of the quantized and of the 16-bit tensors.
    quantized_rows: Tensor
    wide_rows: Tensor
    # The first position after the padding on the left and the first tokens.
    after_first: Tensor
    # These are as in `Contents`.
    pinned: Tensor
    dropped: Tensor
    recent: Tensor


@dataclasses.dataclass(eq=False)
class Contents:
    """A *position* counts all the tokens that the layer was given, padding included.

        0 ...... dropped ........... recent ......... stored ......... length
                 |--------------- quantized ---------------|
        pinned                       |-------------- 16 bits --------------|

    A *pinned* token, one of the first or a huge one, stays in 16 bits wherever it lies. Padding is
    stored as zeros. Methods return new contents, which may share memory with these.
    """

    recipe: Recipe
    keys: Rows
    values: Rows
    # `[batch, rows, kv_heads, dim]` in 16 bits: the pinned tokens, then those from `recent` on.
    wide_keys: Tensor
    wide_values: Tensor
    # int32 `[batch, pins]`: the positions from `starts` on, then those of huge tokens. -1 is none.
    pinned: Tensor
    # `[batch, stored - recent]`, with False for padding. The tokens after those are all real.
    real: Tensor
    # int32 `[batch]`: how many positions of padding each sequence begins with.
    starts: Tensor
    # The `tally` of the sizes so far, with K's heads followed by V's.
    totals: Tensor
    stored: int = 0
    length: int = 0
    # These count back from `length`, as `torch.compile` makes one more graph for each number that
    # begins to change later than the others.
    since_dropped: int = 0
    since_recent: int = 0
    # No position from here on is padding.
    padded: int = 0
    places: Any = None

    @staticmethod
    def empty(recipe: Recipe, k: Tensor, v: Tensor) -> "Contents":
        batch, _, heads, _ = k.shape
        return Contents(
            recipe,
            rows.empty(k, recipe.key_format, centered=recipe.center_keys),
            rows.empty(v, recipe.value_format, centered=False),
            k.new_zeros(batch, recipe.pins, *k.shape[2:]),
            v.new_zeros(batch, recipe.pins, *v.shape[2:]),
            pinned=k.new_full((batch, recipe.pins), -1, dtype=torch.int32),
            real=k.new_ones(batch, 0, dtype=torch.bool),
            starts=k.new_zeros(batch, dtype=torch.int32),
            totals=k.new_zeros(batch, 2, heads + v.shape[2], dtype=torch.float32),
        )

    @property
    def dropped(self) -> int:
        return self.length - self.since_dropped

    @property
    def recent(self) -> int:
        return self.length - self.since_recent

    @property
    def wide_rows(self) -> int:
        return self.recipe.pins + self.since_recent

    @property
    def nbytes(self) -> int:
        quantized = (x for y in (self.keys, self.values) for x in rows.parts(y).values())
        found = [*vars(self).values(), *quantized, *self.places]
        memory = (x.untyped_storage() for x in found if isinstance(x, Tensor))
        return sum({x.data_ptr(): x.nbytes() for x in memory}.values())

    def replace(self, **changes: Any) -> "Contents":
        """The changes may name any field, `dropped` or `recent`."""
        length = changes.get("length", self.length)
        since_dropped = length - changes.pop("dropped", self.dropped)
        since_recent = length - changes.pop("recent", self.recent)
        return dataclasses.replace(
            self, since_dropped=since_dropped, since_recent=since_recent, **changes
        )

    def located(self) -> "Contents":
        """With `places` that match the rest."""
        starts = self.starts
        places = Places(
            torch.full_like(starts, self.stored - self.dropped),
            torch.full_like(starts, self.wide_rows),
            (starts + self.recipe.first_tokens).clamp_(max=self.stored),
            self.pinned,
            torch.full_like(starts, self.dropped),
            torch.full_like(starts, self.recent),
        )
        return self.replace(places=places)

    def widened(self) -> tuple[Tensor, Tensor]:
        """The keys and values from `dropped` on, each from its most precise copy."""
        pins, old = self.recipe.pins, self.recent - self.dropped
        # A pin that is free, or that lies among the latest tokens, goes to a row that is cut off.
        places = self.pinned.long() - self.dropped
        places = places.where((places >= 0) & (places < old), self.since_dropped)

        def widen(quantized: Rows, wide: Tensor) -> Tensor:
            rounded = quantized.dequantize()[:, :old].to(wide.dtype)
            tokens = torch.cat([rounded, wide[:, pins : self.wide_rows], wide[:, :1]], 1)
            pinned = wide[:, :pins]
            return tokens.scatter_(1, places[..., None, None].expand_as(pinned), pinned)[:, :-1]

        return widen(self.keys, self.wide_keys), widen(self.values, self.wide_values)

    def can_wait(self, tokens: int) -> bool:
        """Whether so many more can be added without quantizing any."""
        return (
            self.length + tokens - self.stored <= self.recipe.waiting_tokens
            and self.wide_rows + tokens <= self.wide_keys.shape[1]
        )

    def with_waiting(self, k: Tensor, v: Tensor) -> "Contents":
        """Adds tokens in 16 bits only. This is all that most decode steps do."""
        row, tokens = self.wide_rows, k.shape[1]
        self.wide_keys.narrow(1, row, tokens).copy_(k)
        self.wide_values.narrow(1, row, tokens).copy_(v)
        self.places.wide_rows.fill_(row + tokens)
        return self.replace(length=self.length + tokens)

    def with_room(self, oldest: int, end: int) -> "Contents":
        """With quantized rows up to position `end`. Those before `oldest` may be dropped."""
        oldest = max(min(oldest, self.recent), self.dropped)
        capacity, has = rows.capacity_for(end - oldest), self.keys.shape[1]
        if end - self.dropped <= has <= rows.capacity_for(capacity):
            return self
        start, stop = oldest - self.dropped, self.stored - self.dropped
        keys, values = (rows.moved(x, start, stop, capacity) for x in (self.keys, self.values))
        return self.replace(keys=keys, values=values, dropped=oldest)

    def with_latest(self, tokens: int, room: int) -> "Contents":
        """Keeps only the last so many in 16 bits, in rows for `room` of them. None may wait."""
        recent, pins = max(self.length - tokens, self.recent), self.recipe.pins
        gone, kept = recent - self.recent, self.length - recent

        def keep(x: Tensor) -> Tensor:
            free = x.new_empty(len(x), room - kept, *x.shape[2:])
            return torch.cat([x[:, :pins], x[:, pins + gone : pins + gone + kept], free], 1)

        return self.replace(
            wide_keys=keep(self.wide_keys),
            wide_values=keep(self.wide_values),
            real=self.real[:, gone:].clone(),
            recent=recent,
        )

    def cropped(self, length: int) -> "Contents":
        if length >= self.stored:
            return self.replace(length=length).located()
        recent, gone = min(self.recent, length), self.pinned >= length
        # A free pin is masked, but zero times a NaN in it would still be NaN.
        self.wide_values[:, : self.recipe.pins].masked_fill_(gone[..., None, None], 0)
        return self.replace(
            pinned=self.pinned.masked_fill(gone, -1),
            real=self.real[:, : length - recent],
            starts=self.starts.clamp(max=length),
            recent=recent,
            stored=length,
            length=length,
        ).located()

    def with_sequences(self, choose: Callable[[Tensor], Tensor]) -> "Contents":
        """`choose` makes the new batch of any tensor whose first axis is the old one."""
        names = "wide_keys", "wide_values", "pinned", "real", "starts", "totals"
        changes: dict[str, Any] = {name: choose(getattr(self, name)) for name in names}
        keys, values = (rows.changed(x, choose) for x in (self.keys, self.values))
        return self.replace(keys=keys, values=values, **changes).located()

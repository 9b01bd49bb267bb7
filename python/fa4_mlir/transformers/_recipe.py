"""What an Nvfp4Cache was asked to keep, and in which precision."""

from typing import NamedTuple

# With the first and the latest tokens, these make the four ranges of keys that a mask can solve.
HUGE_TOKENS = 2
_MAX_WAITING_TOKENS = 16


class Recipe(NamedTuple):
    """The keywords of `Nvfp4Cache`, which documents them."""

    key_format: str
    value_format: str
    first_tokens: int
    latest_tokens: int
    center_keys: bool
    search: bool

    @property
    def pins(self) -> int:
        """How many tokens of a sequence stay in 16 bits, however old they get."""
        return self.first_tokens + HUGE_TOKENS

    @property
    def waiting_tokens(self) -> int:
        """How many of the latest tokens may wait, to be quantized together."""
        return min(self.latest_tokens // 4, _MAX_WAITING_TOKENS)

    @property
    def settling_tokens(self) -> int:
        """Until a sequence has so many quantized, no query has read them, so they can be redone."""
        return max(self.latest_tokens - self.waiting_tokens, 1)

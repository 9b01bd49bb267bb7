"""The `max_seqlen_q` that a call is compiled with. It picks the kernels, and changes no result."""

from collections.abc import Iterator

from ._variant import Variant

# Up to this many queries, each power of two has kernels of its own.
MAX_DECODE_QUERIES = 16
# With this hint, a dense function has several shapes of tile, and each call picks one.
SHORT = 4096

# Up to so many rows of a KV head, short sequences need no kernel of their own.
_FEW_GROUP_ROWS = 256
# Four waves of work items fill a GPU well enough, and fewer keys are not worth splitting.
_FEW_ROWS, _MANY_KEYS = 1 << 16, 2048
# The last tile of so few tokens wastes much. Fewer scores take microseconds with any tile.
_FEW_TOKENS, _MANY_SCORES = 1024, 1 << 24


def for_bound(bound: int | None, group: int) -> int | None:
    """A power of two, so that few kernels serve every count."""
    rounded = None if bound is None else 1 << max(bound - 1, 0).bit_length()
    return rounded if rounded and (rounded <= MAX_DECODE_QUERIES or rounded in few(group)) else None


def few(group: int) -> list[int]:
    """The longer bounds under which one kernel takes all the sequences."""
    return [bound for bound in (32, 64) if bound * group <= _FEW_GROUP_ROWS]


def for_packed(batch: int, tokens: int, group: int, given: int | None) -> int | None:
    """Without a hint, a batch that has no more tokens than sequences is taken to decode."""
    return for_bound(1 if given is None and tokens <= batch else given, group)


def for_dense(batch: int, queries: int, heads: int, keys: int) -> int | None:
    """Several tile shapes take longer to compile, so only the calls that gain get them."""
    if queries <= MAX_DECODE_QUERIES:
        return for_bound(queries, 1)
    rows = batch * heads * queries
    is_narrow = rows < _FEW_ROWS and keys >= max(_MANY_KEYS, 2 * queries)
    is_short = min(queries, keys) < _FEW_TOKENS and rows * keys >= _MANY_SCORES
    return SHORT if is_narrow or is_short else None


def stand_ins(variant: Variant) -> Iterator[Variant]:
    """What may serve in its place where compiling is not allowed."""
    hint = variant.max_seqlen_q
    if not hint or hint > MAX_DECODE_QUERIES:
        yield from (variant._replace(max_seqlen_q=other) for other in (None, SHORT, 64, 32))
    elif variant.packed_q and hint == 1:
        yield variant._replace(max_seqlen_q=None)

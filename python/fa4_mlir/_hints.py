"""The `max_seqlen_q` that a call is compiled with. It picks the kernels, and changes no result."""

from ._variant import Variant

# Up to this many queries, each power of two has kernels of its own.
MAX_DECODE_QUERIES = 16
# With this hint, a dense function has several shapes of tile, and each call picks one.
SHORT = 4096

# Four waves of work items fill a GPU well enough, and fewer keys are not worth splitting.
_FEW_ROWS, _MANY_KEYS = 1 << 16, 2048
# The last tile of so few tokens wastes much. Fewer scores take microseconds with any tile.
_FEW_TOKENS, _MANY_SCORES = 1024, 1 << 24


def for_bound(bound: int | None) -> int | None:
    if bound is None or bound > MAX_DECODE_QUERIES:
        return None
    return 1 << max(bound - 1, 0).bit_length()


def for_packed(batch: int, tokens: int, given: int | None) -> int | None:
    """Without a hint, a batch that has no more tokens than sequences is taken to decode."""
    return for_bound(1 if given is None and tokens <= batch else given)


def for_dense(batch: int, queries: int, heads: int, keys: int) -> int | None:
    """Several tile shapes take longer to compile, so only the calls that gain get them."""
    if queries <= MAX_DECODE_QUERIES:
        return for_bound(queries)
    rows = batch * heads * queries
    is_narrow = rows < _FEW_ROWS and keys >= max(_MANY_KEYS, 2 * queries)
    is_short = min(queries, keys) < _FEW_TOKENS and rows * keys >= _MANY_SCORES
    return SHORT if is_narrow or is_short else None


def stand_ins(variant: Variant) -> list[Variant]:
    """What may serve in its place where compiling is not allowed."""
    is_dense = not (variant.packed_q or variant.packed_k or variant.kv_lengths)
    if variant.max_seqlen_q == SHORT or (variant.packed_q and variant.max_seqlen_q == 1):
        return [variant._replace(max_seqlen_q=None)]
    if variant.max_seqlen_q is None and is_dense:
        return [variant._replace(max_seqlen_q=SHORT)]
    return []

"""Lays sequences out as an inference engine does, with NaN wherever none of them lies."""

from typing import NamedTuple

import numpy as np

import reference
from reference import ALL_FORMATS, BF16, E4M3, E8M0, Quantized, gaussian

# Unlike 1 and each other, so that it shows if one is dropped.
GLOBAL_SCALES = {"nvfp4": 0.01, "mxfp4": 0.7, "mxfp8": 1.3, "fp8": 0.02, "fp8_e5m2": 0.003}
_NAN_BYTES = {E4M3: 0x7F, E8M0: 0xFF, np.float32: np.nan}


def int32(values):
    return np.array(values, np.int32)


class Rows(NamedTuple):
    """Which rows of an operand belong to a sequence, and the keywords that say so."""

    used: np.ndarray
    keywords: dict[str, np.ndarray]

    def fill(self, heads, dim=128, format=None, *, dtype=BF16, seed):
        """Random values in the used rows. In the others, every float, code and scale is NaN."""
        x = gaussian((*self.used.shape, heads, dim), dtype, seed=seed)
        if format is None:
            x[~self.used] = np.nan
            return x
        x = reference.quantize(x, format, GLOBAL_SCALES.get(format, 1.5))
        code_type, scale_type, *_ = ALL_FORMATS[format]
        # FP4 has no NaN, so it gets its largest magnitude.
        x.codes[~self.used] = _NAN_BYTES.get(code_type, 0xFF)
        if scale_type:
            x.scales[~self.used] = _NAN_BYTES[scale_type]
        return x


def dense(batch, tokens):
    return Rows(np.ones((batch, tokens), bool), {})


def padded(lengths, capacity):
    return Rows(np.arange(capacity) < int32(lengths)[:, None], {"kv_lengths": int32(lengths)})


def packed(counts, keyword, *, before=0, after=0, lengths=None):
    """`lengths` limits each sequence, and `before` and `after` rows are in none."""
    offsets = int32(before + np.cumsum([0, *counts]))
    used = np.zeros(offsets[-1] + after, bool)
    for start, count, length in zip(offsets[:-1], counts, lengths or counts, strict=True):
        used[start : start + np.clip(length, 0, count)] = True
    return Rows(used, {keyword: offsets} | ({"kv_lengths": int32(lengths)} if lengths else {}))


def paged(lengths, page_size, *, seed=0):
    """In shuffled pages. Unused entries of the table name a spare page, or none."""
    rng = np.random.default_rng(seed)
    counts = [-(-length // page_size) for length in lengths]
    spare, *free = rng.permutation(sum(counts) + 2)
    used = np.zeros((sum(counts) + 2, page_size), bool)
    table = rng.choice([spare, -1, 2**31 - 1], (len(lengths), max(counts, default=0) + 1))
    for pages, count, length in zip(table, counts, lengths, strict=True):
        pages[:count] = [free.pop() for _ in range(count)]
        used[pages[:count]] = (np.arange(count * page_size) < length).reshape(count, page_size)
    return Rows(used, {"kv_lengths": int32(lengths), "page_table": int32(table)})


def operands(
    queries, keys, formats=(None, None), *, heads=4, kv_heads=2, dim=128, dim_v=None, dtype=BF16
):
    """Q, K and V for these Rows. `formats` are K's and V's."""
    return (
        queries.fill(heads, dim, dtype=dtype, seed=0),
        keys.fill(kv_heads, dim, formats[0], dtype=dtype, seed=1),
        keys.fill(kv_heads, dim_v or dim, formats[1], dtype=dtype, seed=2),
    )


def check(device, queries, keys, formats=(None, None), **options):
    """Attention over these Rows, against the reference."""
    return device.check(
        *operands(queries, keys, formats), **queries.keywords, **keys.keywords, **options
    )


def has_scales(x):
    return isinstance(x, Quantized) and x.scales is not None

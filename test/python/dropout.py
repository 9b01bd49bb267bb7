"""Dropout's pattern, from its definition in `fa4.attention`. None of it uses fa4."""

import numpy as np

_WORD = 2**32 - 1


def philox(x, y, key):
    """Philox 2x32 of 7 rounds, on arrays of 32-bit words."""
    x, y, key = (np.asarray(word, np.uint64) for word in (x, y, key))
    for _ in range(7):
        product = x * np.uint64(0xD256D193)
        x, y, key = product >> 32 ^ key ^ y, product & _WORD, (key + 0x9E3779B9) & _WORD
    return x, y


def factors(b, shape, dropout_p, seed):
    """What each of the `[heads, queries, keys]` weights of sequence `b` is multiplied by."""
    if not dropout_p:
        return np.ones(shape)
    seed = int(np.ravel(seed)[0]) % 2**64
    head, query, key = (x.astype(np.uint64) for x in np.indices(shape, sparse=True))
    stream, salt = philox(*philox(seed & _WORD, seed >> 32, b), head)
    words = philox(query & (_WORD - 8), key & (_WORD - 8) ^ salt, stream)
    draws = np.where(query & 8, words[1], words[0]) >> 2 * (key & 8) & 0xFFFF
    threshold = min(round(float(np.float32(dropout_p)) * 65536), 65535)
    return (draws >= threshold) * 65536 / (65536 - threshold)

"""The gradients of attention in float64, and their error bounds. None of it uses fa4."""

from typing import NamedTuple

import numpy as np

import dropout
from reference import (
    BF16,
    F16,
    HUGE_LSE,
    Grid,
    _softmax,
    _span,
    count_listings,
    relative_error,
    repeat_and_hide,
    values,
)

# On the relative L2 error, for unit Gaussian data.
BOUNDS = {BF16: 5e-3, F16: 8e-4}
# Of the central differences that give a score function's slope.
_STEP = 1e-5


class Gradients(NamedTuple):
    dq: np.ndarray
    dk: np.ndarray
    dv: np.ndarray
    dbias: np.ndarray | None
    dsinks: np.ndarray | None


def backward(
    dout, q, k, v, *, dlse=None, kv_lengths=None, cu_seqlens_q=None, cu_seqlens_k=None, **options
):
    """With `rounding`, a dtype, it models a kernel that rounds O, P and dS to that."""
    dout, q, k, v = map(values, (dout, q, k, v))
    dlse = np.zeros(q.shape[:-1]) if dlse is None else values(dlse).swapaxes(-1, -2)
    key_indices = options.pop("key_indices", None)
    inputs = q, k, v, options.get("bias"), options.get("sinks")
    total = Gradients(*(None if x is None else np.zeros(x.shape) for x in inputs))
    for b in range(len(q) if cu_seqlens_q is None else len(cu_seqlens_q) - 1):
        queries = b if cu_seqlens_q is None else _span(cu_seqlens_q, b, len(q))
        keys = b if cu_seqlens_k is None else _span(cu_seqlens_k, b, len(k))
        owned = slice(None if kv_lengths is None else max(kv_lengths[b], 0))
        operands = q[queries], k[keys][owned], v[keys][owned]
        listed = count_listings(key_indices, queries, len(operands[1]))
        part = _sequence(b, dout[queries], dlse[queries], *operands, listed, **options)
        total.dq[queries], total.dk[keys][owned], total.dv[keys][owned] = part[:3]
        if total.dbias is not None:
            _add_broadcast(total.dbias, b, part.dbias)
        if total.dsinks is not None:
            total.dsinks[:] += part.dsinks
    return total


def _sequence(
    b,
    dout,
    dlse,
    q,
    k,
    v,
    listed,
    *,
    scale=None,
    softcap=None,
    bias=None,
    score_mod=None,
    sinks=None,
    rounding=np.float64,
    dropout_p=0,
    seed=None,
    **masks,
):
    """Of `[tokens, heads, dim]`. Its dbias is `[heads, queries, keys]`."""
    (queries, heads, dim), (keys, kv_heads, _) = q.shape, k.shape
    group, grid = heads // kv_heads, Grid(b, heads, queries, keys)
    dout, q, dlse = dout.swapaxes(0, 1), q.swapaxes(0, 1), dlse.T[..., None]
    k, v = (x.swapaxes(0, 1).repeat(group, axis=0) for x in (k, v))
    scale = dim**-0.5 if scale is None else scale

    def rounded(x):
        return values(x.astype(rounding))

    def ungrouped(x):
        return x.reshape(kv_heads, group, *x.shape[1:]).sum(axis=1).swapaxes(0, 1)

    scores, cap_slope, mod_slope = q @ k.mT * scale, 1, 1
    if softcap is not None:
        scores = softcap * np.tanh(scores / softcap)
        cap_slope = 1 - np.square(scores / softcap)
    if bias is not None:
        scores = scores + grid.read(bias)
        # Scores are float32, in which a huge term absorbs the rest.
        scores = np.where(np.abs(scores) < HUGE_LSE, scores, scores.astype(np.float32))
    if score_mod is not None:
        below, scores, above = (grid.call(score_mod, scores + d) for d in (-_STEP, 0, _STEP))
        with np.errstate(invalid="ignore"):
            mod_slope = np.where(np.isneginf(scores), 0, (above - below) / (2 * _STEP))
    scores = repeat_and_hide(scores, listed, grid.visible(**masks))
    p, _ = _softmax(scores, -np.inf if sinks is None else values(sinks)[:, None, None])
    kept = dropout.factors(b, grid.shape, dropout_p, seed)

    # What every logit of a row, its sink included, loses through the softmax's sum.
    shared = (dout * rounded(p * kept @ v)).sum(axis=-1, keepdims=True) - dlse
    dbias = p * (dout @ v.mT * kept - shared) * mod_slope
    ds = rounded(dbias * cap_slope)
    return Gradients(
        dq=(ds @ k * scale).swapaxes(0, 1),
        dk=ungrouped(ds.mT @ q * scale),
        dv=ungrouped((rounded(p) * kept).mT @ dout),
        dbias=dbias,
        dsinks=-((1 - p.sum(axis=-1)) * shared[..., 0]).sum(axis=-1),
    )


def _add_broadcast(total, b, part):
    """The transpose of `Grid.read`."""
    total = np.array(total, ndmin=4, copy=False)
    total = total[0 if len(total) == 1 else b]
    part = part.sum(tuple(axis for axis, n in enumerate(total.shape) if n == 1), keepdims=True)
    common = tuple(map(slice, np.minimum(total.shape, part.shape)))
    total[common] += part[common]


def assert_close(actual, expected, bound):
    for name, got, wanted in zip(Gradients._fields, actual, expected, strict=True):
        assert (got is None) == (wanted is None), name
        if wanted is None:
            continue
        assert got.shape == wanted.shape, name
        if not wanted.size:
            continue
        # A pooled norm alone would hide one wrong row. Rounding errors do not shrink when a
        # row's terms cancel, so a small row is held to the size of a typical one.
        norms = np.linalg.norm(wanted, axis=-1)
        sizes = np.maximum(norms, np.sqrt(np.square(norms).mean()) or 1)
        rows = np.atleast_1d(np.linalg.norm(values(got) - wanted, axis=-1) / sizes)
        wrong = np.argwhere(~(rows <= 4 * bound))
        assert not len(wrong), (
            f"{len(wrong)} of {rows.size} rows are wrong in {name} of shape {got.shape}; "
            f"the first, at {wrong[0]}, by {rows[tuple(wrong[0])]:.2e}"
        )
        if got.size >= 1024:
            error = relative_error(got, wanted)
            assert error <= bound, f"{name} is wrong by {error:.2e}"

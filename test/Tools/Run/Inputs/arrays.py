"""Writes .npy inputs into a folder, or verifies the outputs that fa4-run left there."""

import sys
from pathlib import Path

import ml_dtypes
import numpy as np

sys.path.append(str(Path(__file__).parents[3] / "python"))

import reference

X = np.arange(96, dtype=np.float32).reshape(3, 32)
BIAS = np.array([1, 2, 3], np.float64)
Q, K, V = reference.random_qkv(2, 5, 3, heads=1, dim=64)


def write(folder):
    arrays = {"x": X, "bias": BIAS, "narrow": X[:, :8].copy(), "ints": X.astype(np.int32)}
    arrays |= {"fortran": np.asfortranarray(X), "q": Q, "k": K.astype(np.float32), "v": V}
    arrays |= {"nan": np.full(V.shape, np.nan, ml_dtypes.bfloat16)}
    for name, array in arrays.items():
        np.save(folder / name, array)
    (folder / "short.npy").write_bytes((folder / "x.npy").read_bytes()[:-4])


def verify_rows(folder):
    np.testing.assert_array_equal(np.load(folder / "y.npy"), 4 * X + 3 * BIAS[:, None])


def verify_attention(folder):
    out, lse = reference.attention(Q, K, V, causal=True)
    reference.assert_output_close(np.load(folder / "out.npy"), out, 4e-3)
    reference.assert_lse_close(np.load(folder / "lse.npy"), lse)


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))

"""Runs a function of two f16 matrices on the simulator, and compares it with NumPy's product.

Usage: products.py CHIP FILE MxKxN...
"""

import subprocess
import sys
import tempfile

import numpy as np


def main(chip: str, path: str, *shapes: str) -> None:
    random = np.random.default_rng(0)
    for shape in shapes:
        m, k, n = map(int, shape.split("x"))
        # Small integers keep every sum exact, in any order and in f16.
        a = random.integers(-2, 3, (m, k)).astype(np.float16)
        b = random.integers(-2, 3, (k, n)).astype(np.float16)
        with tempfile.TemporaryDirectory() as folder:
            np.save(f"{folder}/a.npy", a)
            np.save(f"{folder}/b.npy", b)
            files = [f"--input={folder}/a.npy", f"--input={folder}/b.npy"]
            files.append(f"--output={folder}/c.npy")
            subprocess.run(["fa4-run", path, f"--chip={chip}", "--simulate", *files], check=True)
            c = np.load(f"{folder}/c.npy")
        np.testing.assert_array_equal(c, a.astype(np.float64) @ b.astype(np.float64))


if __name__ == "__main__":
    main(*sys.argv[1:])

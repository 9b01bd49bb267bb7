"""Derives the polynomial of `--fa4-tile-emulate-exp2`.

It fits 2^f ~ 1 + c1 f + ... + cn f^n on [0, 1] for least maximum relative error,
by Remez exchange. The constant term is fixed so that integers are exact and a
masked score gives exactly 0.
"""

import argparse

import numpy as np
import numpy.typing as npt

Floats = npt.NDArray[np.float64]
GRID = np.linspace(0.0, 1.0, 200_001)


def evaluate(coefficients: Floats, f: Floats) -> Floats:
    return np.asarray(np.polyval([*coefficients[::-1], 1.0], f), dtype=np.float64)


def relative_error(coefficients: Floats) -> Floats:
    return evaluate(coefficients, GRID) / np.exp2(GRID) - 1.0


def fit(degree: int) -> Floats:
    points = np.linspace(0.0, 1.0, degree + 2)[1:]
    signs = (-1.0) ** np.arange(degree + 1)
    for _ in range(20):
        powers = points[:, None] ** np.arange(1, degree + 1)
        system = np.column_stack([powers, signs * np.exp2(points)])
        coefficients = np.linalg.solve(system, np.exp2(points) - 1.0)[:-1]
        slope = np.diff(relative_error(coefficients))
        turns = np.flatnonzero(slope[:-1] * slope[1:] < 0) + 1
        points = np.append(GRID[turns], 1.0)
    return coefficients.astype(np.float32).astype(np.float64)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--degree", type=int, default=3, choices=range(2, 6))
    coefficients = fit(parser.parse_args().degree)
    print(", ".join(f"{c:.9g}" for c in coefficients))
    print(f"maximum relative error {np.abs(relative_error(coefficients)).max():.2e}")


if __name__ == "__main__":
    main()

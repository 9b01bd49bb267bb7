"""Compares the timing estimate with measured and published figures. Needs no GPU.

timing_measured.csv holds what timing_measure.py measured. FlashAttention-4's PTX comes from
`make flash-attention-4`.
"""

import argparse
import csv
import ctypes
import json
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

import fa4_mlir as fa4
from fa4_mlir._native.libraries import library_path
from timing_cases import CASES, DENSE, FITTED, SIX, Shape, gaussian, prepare

HERE = Path(__file__).resolve().parent
SAMPLE_ONLY = 2
TOLERANCE = 0.2

# FlashAttention-4's published TFLOP/s, with the SMs and the GHz that we assume for that GPU.
B200, GB200 = ("B200", 148, 1.85), ("GB200", 152, 2.062)
PUBLISHED = [
    ("dense", Shape(1, 32768, 128), B200, 1610),
    ("pair", Shape(4, 8192, 128), GB200, 1747),
    ("causal", Shape(4, 8192, 128, causal=True), GB200, 1556),
]
# How Q, K and V are stored, and the options.
FORMATS: list[tuple[tuple[str, str, str], dict[str, Any]]] = [
    (("bf16", "bf16", "bf16"), {}),
    (("bf16", "nvfp4", "nvfp4"), {}),
    (("nvfp4", "nvfp4", "nvfp4"), {}),
    (("nvfp4", "nvfp4", "bf16"), {}),
    (("nvfp4", "nvfp4", "fp8"), {}),
    (("fp8", "fp8", "fp8"), {}),
    *((("nvfp4", "nvfp4", "bf16"), {"pv_format": x}) for x in ("fp8", "nvfp4", "mxfp4")),
    *(
        (("nvfp4", "nvfp4", "bf16"), {"pv_format": x, "fast_softmax": True})
        for x in ("nvfp4", "mxfp4")
    ),
    (("bf16", "bf16", "bf16"), {"qk_format": "nvfp4", "pv_format": "mxfp4", "fast_softmax": True}),
]


def to_host(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(ml_dtypes.bfloat16) if array.dtype == np.float32 else array


def timed(launch: Callable[[], object]) -> dict[str, Any]:
    """The report on the one launch that a call makes."""
    (report,) = time_launches(launch)
    return report


def time_launches(launch: Callable[[], object]) -> list[dict[str, Any]]:
    simulator = ctypes.CDLL(library_path("libfa4sim.so"))
    simulator.fa4sim_timing_report.restype = ctypes.c_char_p
    simulator.fa4sim_set_timing(SAMPLE_ONLY)
    try:
        launch()
    finally:
        simulator.fa4sim_set_timing(0)
    reports: list[dict[str, Any]] = json.loads(simulator.fa4sim_timing_report())
    return reports


def estimate(shape: Shape, name: str, chip: str = "sm_90a", sms: int = 132) -> dict[str, Any]:
    with fa4.simulator(chip, sms=sms):
        return timed(prepare(shape, name, to_host))


def measured_clocks() -> dict[tuple[str, str], int]:
    with open(HERE / "timing_measured.csv") as file:
        return {(row["shape"], row["schedule"]): int(row["clocks"]) for row in csv.DictReader(file)}


def compare_hopper(cases: list[tuple[Shape, str]]) -> bool:
    """Whether each estimate is close, and they are in the measured order."""
    print(
        "| shape | schedule | measured clocks | estimated clocks | error |\n|---|---|---|---|---|"
    )
    measured, pairs = measured_clocks(), []
    for shape, name in cases:
        truth, guess = measured[str(shape), name], estimate(shape, name)["estimated_clocks"]
        note = " (fitted)" if (shape, name) in FITTED else ""
        print(
            f"| {shape} | {name} | {truth} | {guess} | {guess / truth - 1:+.1%}{note} |", flush=True
        )
        pairs.append((truth, guess))
    is_ranked = sorted(pairs) == sorted(pairs, key=lambda pair: pair[1])
    return is_ranked and all(abs(guess / truth - 1) <= TOLERANCE for truth, guess in pairs)


def compare_blackwell() -> bool:
    sys.path.append(str(HERE.parent / "scripts"))
    from run_flash_attention_4 import BROKEN_RULES, driver, make_launch

    def estimate_theirs(variant: str, shape: Shape, sms: int) -> dict[str, Any]:
        random = np.random.default_rng(0)
        q, k, v = (to_host(gaussian(shape, random)) for _ in "qkv")
        launch = make_launch(variant, q, k, v, np.empty_like(q), sms)
        simulator = driver.Simulator("sm_100a", sms=sms, allow=",".join(BROKEN_RULES))
        return timed(lambda: simulator.run(launch))

    print("| TFLOP/s | shape | GPU | published | estimated | error | fa4, estimated |")
    print("|---|---|---|---|---|---|---|")
    passed = True
    for variant, shape, (gpu, sms, gigahertz), published in PUBLISHED:
        reports = estimate_theirs(variant, shape, sms), estimate(shape, "built-in", "sm_100a", sms)
        theirs, ours = (shape.flops * gigahertz / 1e3 / r["estimated_clocks"] for r in reports)
        error = theirs / published - 1
        figures = f"{published} | {theirs:.0f} | {error:+.1%} | {ours:.0f}"
        print(f"| {variant} | {shape} | {gpu} | {figures} |", flush=True)
        passed &= abs(error) <= TOLERANCE
    return passed


def store(x: NDArray[Any], format: str) -> Any:
    return x if format == "bf16" else fa4.quantize(x, format)


def find_cosine(
    qkv: list[NDArray[Any]], formats: tuple[str, ...], options: dict[str, Any]
) -> float:
    """Of some rows of one head, against float64 on the unquantized values."""
    q, k, v = qkv[0][:, :256, :1], *(x[:, :, :1] for x in qkv[1:])
    actual = fa4.attention(*map(store, (q, k, v), formats), **options).astype(np.float64)
    queries, keys, values = (x[0, :, 0].astype(np.float64) for x in (q, k, v))
    weights = np.exp(queries @ keys.T / np.sqrt(keys.shape[-1]))
    expected = weights / weights.sum(axis=1, keepdims=True) @ values
    return float(np.vdot(actual, expected) / np.linalg.norm(actual) / np.linalg.norm(expected))


def compare_formats() -> None:
    """Our dense kernels on a B200, for each of `FORMATS`, with every launch of a call."""
    gpu, sms, gigahertz = B200
    shape, random = Shape(1, 32768, 128), np.random.default_rng(0)
    qkv = [to_host(gaussian(shape, random)) for _ in "qkv"]
    stored = cache(lambda index, format: store(qkv[index], format))
    print(f"| Q, K, V | options | estimated TFLOP/s, {gpu} | of bf16 | measured cosine |")
    print("|---|---|---|---|---|")
    speeds: list[float] = []
    for formats, options in FORMATS:
        with fa4.simulator("sm_100a", sms=sms):
            operands = [stored(*x) for x in enumerate(formats)]
            reports = time_launches(partial(fa4.attention, *operands, **options))
            cosine = find_cosine(qkv, formats, options)
        clocks = sum(report["estimated_clocks"] for report in reports)
        speeds.append(shape.flops * gigahertz / 1e3 / clocks)
        named = ", ".join(f"`{name}={json.dumps(x)}`" for name, x in options.items())
        print(
            f"| {', '.join(formats)} | {named.replace('=true', '')} | {speeds[-1]:.0f} "
            f"| {speeds[-1] / speeds[0]:.2f} | {cosine:.3f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="?", choices=["six", "all", "blackwell", "formats"], default="six"
    )
    cases = parser.parse_args().cases
    if cases == "all":
        compare_hopper(CASES)
    elif cases == "formats":
        compare_formats()
    elif not (compare_hopper([(DENSE, n) for n in SIX]) if cases == "six" else compare_blackwell()):
        sys.exit(f"an estimate is out of order, or off by more than {TOLERANCE:.0%}")


if __name__ == "__main__":
    main()

"""Prints what quantizing costs in accuracy on the simulator, and draws docs/accuracy.svg."""

from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import ml_dtypes
import numpy as np
from matplotlib.figure import Figure

import fa4_mlir as fa4
from capture_attention import Operands, capture

TOKENS = 1024
SHAPE = (1, TOKENS, 8, 128)
PLOT = Path(__file__).resolve().parents[1] / "docs" / "accuracy.svg"
FORMATS = ("nvfp4", "mxfp4", "mxfp8", "fp8")
# Each with its colour and marker.
CALIBRATIONS = {"none": ("#d55e00", "s"), "K offset": ("#009e73", "^"), "online": ("#0072b2", "o")}


class Configuration(NamedTuple):
    q: str
    k: str
    v: str
    calibration: str


class Accuracy(NamedTuple):
    cosine: float
    error: float


# An entry for each of a data set's layers.
Results = dict[Configuration, list[Accuracy]]

CONFIGURATIONS = [
    *(Configuration(f, f, "bf16", calibration) for f in FORMATS for calibration in CALIBRATIONS),
    Configuration("nvfp4", "nvfp4", "fp8", "online"),
    Configuration("fp8", "fp8", "fp8", "none"),
    Configuration("fp8", "fp8", "fp8", "online"),
    Configuration("bf16", "nvfp4", "nvfp4", "none"),
    Configuration("bf16", "nvfp4", "nvfp4", "K offset"),
]


def synthetic(*, skewed: bool) -> Operands:
    random = np.random.default_rng(0)
    q, k, v = random.standard_normal((3, *SHAPE))
    if skewed:
        for x, deviation in (q, 1), (k, 4):
            x[..., random.choice(SHAPE[-1], 4, replace=False)] *= 4
            x[random.random(SHAPE) < 0.001] *= 10
            x += deviation * random.standard_normal(SHAPE[2:])
    q, k, v = (x.astype(ml_dtypes.bfloat16) for x in (q, k, v))
    return Operands(q, k, v, causal=False)


def attend(operands: Operands, configuration: Configuration) -> Any:
    q, k, v, causal = operands
    offset = None
    if configuration.calibration == "K offset":
        offset = k[0, : TOKENS // 4].astype(np.float32).mean(axis=0)
    qk_format = None if configuration.q == "bf16" else configuration.q
    quantize_k = offset is not None or qk_format is None
    return fa4.attention(
        q,
        fa4.quantize(k, configuration.k, offset=offset) if quantize_k else k,
        v if configuration.v == "bf16" else fa4.quantize(v, configuration.v),
        causal=causal,
        qk_format=qk_format,
        calibrate=configuration.calibration != "none",
    )


def compare(actual: Any, expected: Any) -> Accuracy:
    a, b = (x.astype(np.float64).ravel() for x in (actual, expected))
    norm = np.linalg.norm
    return Accuracy(float(a @ b / norm(a) / norm(b)), float(norm(a - b) / norm(b)))


def measure(layers: list[Operands]) -> Results:
    results: Results = {configuration: [] for configuration in CONFIGURATIONS}
    with fa4.simulator("sm_100a"):
        for layer in layers:
            expected = fa4.attention(layer.q, layer.k, layer.v, causal=layer.causal)
            for configuration, accuracies in results.items():
                accuracies.append(compare(attend(layer, configuration), expected))
    return results


def mean(layers: list[Accuracy]) -> Accuracy:
    return Accuracy(*np.mean(layers, axis=0))


def worst(layers: list[Accuracy]) -> Accuracy:
    return max(layers, key=lambda accuracy: accuracy.error)


def print_table(columns: dict[str, dict[Configuration, Accuracy]]) -> None:
    names = [f"{name}: {figure}" for name in columns for figure in Accuracy._fields]
    print("| Q | K | V | calibration |", " | ".join(names), "|")
    print("|---" * (4 + len(names)) + "|")
    for configuration in CONFIGURATIONS:
        accuracies = (column[configuration] for column in columns.values())
        figures = (f"{cosine:.4f} | {error:.3f}" for cosine, error in accuracies)
        print("|", " | ".join([*configuration, *figures]), "|")
    print()


def draw(columns: dict[str, dict[Configuration, Accuracy]]) -> Figure:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    panels = figure.subplots(1, len(columns), sharex=True, sharey=True)
    for panel, (title, column) in zip(panels, columns.items(), strict=True):
        for index, (calibration, (colour, marker)) in enumerate(CALIBRATIONS.items()):
            errors = [column[Configuration(f, f, "bf16", calibration)].error for f in FORMATS]
            rows = np.arange(len(FORMATS)) + 0.2 * (index - 1)
            panel.plot(errors, rows, marker, color=colour, label=calibration)
        panel.set_title(title, fontsize="medium")
        panel.set_xscale("log")
        panel.set_xticks([0.03, 0.1, 0.3, 1], ["0.03", "0.1", "0.3", "1"])
        panel.set_yticks(range(len(FORMATS)), FORMATS)
        panel.set_ylim(len(FORMATS) - 0.5, -0.5)
        panel.minorticks_off()
        panel.grid(axis="x", color="0.9")
        for row in range(1, len(FORMATS)):
            panel.axhline(row - 0.5, color="0.7", linewidth=0.5)
    panels[0].set_ylabel("format of Q and K")
    figure.supxlabel("relative L2 error against bf16, simulated (less is better)", size="medium")
    figure.legend(handles=panels[0].lines[:3], title="calibration", loc="outside right center")
    return figure


def main() -> None:
    gaussian, skewed = (measure([synthetic(skewed=flag)]) for flag in (False, True))
    model = measure(capture(TOKENS))
    on_synthetic = {
        "Gaussian": {c: gaussian[c][0] for c in CONFIGURATIONS},
        "skewed": {c: skewed[c][0] for c in CONFIGURATIONS},
    }
    on_model = {
        "SmolLM2 mean": {c: mean(model[c]) for c in CONFIGURATIONS},
        "SmolLM2 worst": {c: worst(model[c]) for c in CONFIGURATIONS},
    }
    print_table(on_synthetic)
    print_table(on_model)
    # Text as text keeps the file small; a salt and no date keep it the same on every run.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fa4"}):
        draw(on_synthetic | on_model).savefig(PLOT, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()

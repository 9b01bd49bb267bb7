"""Draws docs/timeline.svg: some steps of the sm_100a kernel, from the timing estimate.

It needs matplotlib.
"""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.patches import Patch

ROOT = Path(__file__).resolve().parents[1]
FIRST_CLOCK, CLOCKS = 30_000, 9_000

# One warp stands for each role.
ROWS = {
    "copy engine": "TMA",
    "warp 12": "MMA issuer",
    "tensor core": "tensor core",
    "warp 0": "softmax of Q tile 0",
    "warp 4": "softmax of Q tile 1",
    "warp 8": "correction",
}
COLORS = {
    "copy": "#56b4e9",
    "QK": "#0072b2",
    "PV": "#009e73",
    "exponentials": "#d55e00",
    "other instructions": "#e69f00",
    "waiting": "#e4e4e4",
}
# QK reads both operands from shared memory, and PV only one.
QK_BYTES_PER_CLOCK = 128


def trace() -> list[dict[str, Any]]:
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        command = [ROOT / "build/bin/fa4-run", ROOT / "examples/prefill.mlir"]
        subprocess.run(
            [*command, "--queries=256", "--keys=4096", f"--trace={file.name}"], check=True
        )
        events: list[dict[str, Any]] = json.loads(Path(file.name).read_text())["traceEvents"]
    return events


def kind_of(event: dict[str, Any]) -> str:
    if event["cat"] == "mma":
        rate = event["args"]["shared_bytes"] / (1000 * event["dur"])
        return "QK" if rate > 0.75 * QK_BYTES_PER_CLOCK else "PV"
    if event["name"] == "mostly MUFU":
        return "exponentials"
    return {"copy": "copy", "stall": "waiting"}.get(event["cat"], "other instructions")


def main() -> None:
    events = trace()
    tracks = {e["args"]["name"]: e["tid"] for e in events if e["name"] == "thread_name"}
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "fa4"}
    figure, axes = plt.subplots(figsize=(10, 3.2), layout="constrained")
    for row, track in enumerate(ROWS):
        for event in (e for e in events if e["ph"] == "X" and e["tid"] == tracks[track]):
            begin, length = 1000 * event["ts"] - FIRST_CLOCK, 1000 * event["dur"]
            if -length < begin < CLOCKS:
                axes.barh(row, length, 0.7, begin, color=COLORS[kind_of(event)])
    axes.set_yticks(range(len(ROWS)), ROWS.values())
    axes.set(xlim=(0, CLOCKS), xlabel="estimated clocks")
    axes.invert_yaxis()
    legend = [Patch(color=color, label=name) for name, color in COLORS.items()]
    figure.legend(handles=legend, loc="outside upper center", ncols=len(COLORS), frameon=False)
    figure.savefig(ROOT / "docs/timeline.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()

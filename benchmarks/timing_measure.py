"""Measures the SM clocks of the cases of timing_cases.py on a Hopper GPU, with Nsight Compute.

Prints what timing_measured.csv records. A figure is the median of three launches, after one
that warms the caches.
"""

import csv
import statistics
import subprocess
import sys
import tempfile
from typing import Any

import torch
from numpy.typing import NDArray

from timing_cases import CASES, prepare

LAUNCHES = 3
CLOCKS, INSTRUCTIONS = "sm__cycles_elapsed.max", "sm__inst_executed.sum"


def to_gpu(array: NDArray[Any]) -> torch.Tensor:
    tensor = torch.from_numpy(array).cuda()
    return tensor.bfloat16() if tensor.is_floating_point() else tensor


def launch_all() -> None:
    for shape, name in CASES:
        call = prepare(shape, name, to_gpu)
        call()
        with torch.cuda.profiler.profile():
            for _ in range(LAUNCHES):
                call()


def main() -> None:
    with tempfile.NamedTemporaryFile("r") as log:
        options = ["--profile-from-start=off", "--clock-control=none", "--cache-control=none"]
        options += [f"--metrics={CLOCKS},{INSTRUCTIONS}", "--csv", f"--log-file={log.name}"]
        subprocess.run(["ncu", *options, sys.executable, __file__, "--launch"], check=True)
        rows = list(csv.DictReader(line for line in log if line.startswith('"')))

    def medians(metric: str) -> list[int]:
        values = [
            float(r["Metric Value"].replace(",", "")) for r in rows if r["Metric Name"] == metric
        ]
        return [
            round(statistics.median(values[i : i + LAUNCHES]))
            for i in range(0, len(values), LAUNCHES)
        ]

    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["gpu", "shape", "schedule", "clocks", "instructions"])
    for case, *figures in zip(CASES, medians(CLOCKS), medians(INSTRUCTIONS), strict=True):
        table.writerow([torch.cuda.get_device_name(), *case, *figures])


if __name__ == "__main__":
    if sys.argv[1:] == ["--launch"]:
        launch_all()
    else:
        main()

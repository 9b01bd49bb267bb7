"""Runs the same PTX on this machine's GPU and on the simulator, and prints how results differ.

    python scripts/compare_with_gpu.py [instructions] [foreign] [forward]

It needs PyTorch for `forward`. It fails if an instruction that the ISA defines
to the bit differs, or if a kernel misses its reference.
"""

import argparse
import copy
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT / folder) for folder in ("python", "test/foreign", "test/python")]

import devices  # noqa: E402
import driver  # noqa: E402
import fa4_mlir as fa4  # noqa: E402
import reference  # noqa: E402
import single_instructions  # noqa: E402


@dataclass
class Difference:
    """Between all the results of one kernel."""

    name: str
    values: int = 0
    differing: int = 0
    largest: float = 0  # Relative to the largest magnitude in its array
    must_be_exact: bool = False

    def add(self, real: np.ndarray, simulated: np.ndarray) -> None:
        bits = f"u{real.itemsize}"
        differs = real.view(bits) != simulated.view(bits)
        real, simulated = real.astype(np.float64), simulated.astype(np.float64)
        # The ISA does not say which NaN a result is.
        differs &= ~(np.isnan(real) & np.isnan(simulated))
        self.values += real.size
        self.differing += int(differs.sum())
        if differs.any():
            gap = np.nan_to_num(abs(real[differs] - simulated[differs]), nan=np.inf)
            self.largest = max(self.largest, gap.max() / abs(real[np.isfinite(real)]).max())

    def __str__(self) -> str:
        if not self.differing:
            return f"{self.name}: bit-identical"
        return f"{self.name}: {self.differing} of {self.values} differ, by {self.largest:.1e}"


class Twin(driver.Simulator):
    """A simulator that gives each launch to the GPU as well."""

    def __init__(self, gpu: driver.Gpu, name: str) -> None:
        super().__init__(gpu.chip, allow="all")
        self.gpu = gpu
        self.difference = Difference(name)

    def run(self, launch: driver.Launch) -> None:
        buffers = [buffer for buffer in launch.buffers() if buffer.flags.writeable]
        inputs = copy.deepcopy(buffers)
        self.gpu.run(launch)
        results = copy.deepcopy(buffers)
        for buffer, contents in zip(buffers, inputs, strict=True):
            buffer[...] = contents
        super().run(launch)
        for before, real, simulated in zip(inputs, results, buffers, strict=True):
            if not before.tobytes() == real.tobytes() == simulated.tobytes():
                self.difference.add(real, simulated)


def compare_instructions(gpu: driver.Gpu) -> Iterator[Difference]:
    for instruction in single_instructions.INSTRUCTIONS:
        twin = Twin(gpu, instruction.opcode)
        twin.run(single_instructions.launch(instruction, gpu.chip))
        twin.difference.must_be_exact = instruction.is_exact
        yield twin.difference


def compare_foreign(gpu: driver.Gpu) -> Iterator[Difference]:
    differences = []

    class UseTwins:
        @pytest.hookimpl(wrapper=True, tryfirst=True)
        def pytest_runtest_call(self, item: pytest.Function) -> Iterator[None]:
            simulator = item.funcargs["device"]
            twin = item.funcargs["device"] = Twin(gpu, item.name)
            twin.warnings = simulator.warnings
            differences.append(twin.difference)
            yield

    options = [str(ROOT / "test/foreign"), "-q", "-k", f"{gpu.chip} and not proxy_fence"]
    status = pytest.main(options, [UseTwins()])
    yield from differences
    if status:
        sys.exit("some foreign kernels failed")


def compare_forward(gpu: driver.Gpu) -> Iterator[Difference]:
    import torch

    for dtype, dim, causal, format in [
        (ml_dtypes.bfloat16, 64, True, None),
        (ml_dtypes.bfloat16, 128, False, None),
        (ml_dtypes.bfloat16, 128, True, None),
        (np.float16, 128, False, None),
        (np.float16, 256, True, None),
        (ml_dtypes.bfloat16, 128, True, "nvfp4"),
        (np.float16, 64, False, "mxfp4"),
    ]:
        q, k, v = reference.random_qkv(2, 300, 700, dim=dim, dtype=dtype)
        if format:
            k, v = reference.quantize(k, format), reference.quantize(v, format)
        real = devices.Gpu(torch).check(q, k, v, causal=causal)
        with fa4.simulator(gpu.chip) as simulator:
            simulated = devices.Simulated(simulator).check(q, k, v, causal=causal)
        name = f"{q.dtype} {dim} {'causal' if causal else 'dense'} {format or 'unquantized'}"
        for result, *pair in zip(("output", "lse"), real, simulated, strict=True):
            difference = Difference(f"{name}, {result}")
            difference.add(*pair)
            yield difference


def main() -> None:
    suites = {
        "instructions": compare_instructions,
        "foreign": compare_foreign,
        "forward": compare_forward,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(suites)}; by default all")
    chosen = parser.parse_args().suites or suites
    if unknown := [name for name in chosen if name not in suites]:
        parser.error(f"there is no suite {unknown[0]!r}")
    try:
        gpu = driver.Gpu()
    except (OSError, driver.DriverError) as error:
        sys.exit(f"this needs a GPU: {error}")

    wrong = []
    for name in chosen:
        identical = []
        for difference in suites[name](gpu):
            print(difference, flush=True)
            identical.append(not difference.differing)
            if difference.differing and difference.must_be_exact:
                wrong.append(difference.name)
        print(f"== {name} on {gpu.chip}: {sum(identical)} of {len(identical)} bit-identical")
    if wrong:
        sys.exit(f"these must be bit-identical: {', '.join(wrong)}")


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        main()

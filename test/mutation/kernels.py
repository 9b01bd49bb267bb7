"""The kernels that get mutated, and a way to run edited PTX in their place."""

import functools
import re
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import fa4_mlir as fa4
from problems import (
    CAUSAL_SHAPES,
    DENSE_SHAPES,
    MULTICAST_SHAPES,
    PAIR_SHAPES,
    Problem,
    backward,
    decode,
    forward,
    fp4_products,
    paged,
)

FA4_OPT = Path(__file__).parents[2] / "build" / "bin" / "fa4-opt"


def opt(text, *flags):
    return subprocess.run([FA4_OPT, *flags], input=text, capture_output=True, text=True, check=True)


def lower(pipe_ir):
    """The PTX, with the line of each instruction's op. No pass checks the protocol on the way."""
    return opt(pipe_ir, "--fa4-convert-to-nvgpu", "--emit=ptx", "--line-info").stdout


@dataclass(frozen=True)
class Kernel:
    chip: str
    name: str
    # A generator, so that only a test that runs pays for the reference.
    make_problems: Iterable[Problem]
    # Which of the function's kernels it is, as in `@fa4_dkv_attention_backward`.
    kind: str = "attention"
    sms: int = 1

    def __str__(self):
        return f"{self.chip} {self.name}"

    @functools.cached_property
    def problems(self):
        return list(self.make_problems)

    @functools.cached_property
    def pipe_ir(self):
        """The program just before roles and channels become instructions."""
        (source,) = {problem.call.text for problem in self.problems}
        return opt(source, f"--chip={self.chip}", "--compile-to=allocated").stdout

    @functools.cached_property
    def ptx(self):
        return lower(self.pipe_ir)

    @functools.cached_property
    def _host_ir(self):
        """The host function, and the target of the kernel module that ends the program."""
        lowered = opt(self.pipe_ir, "--fa4-convert-to-nvgpu").stdout
        kernels = re.search(r"gpu\.module @fa4_kernels \[(.*)\] {", lowered)
        return lowered[: kernels.start()], kernels[1]

    def link(self, ptx):
        """The real host function, launching `ptx`."""
        host, target = self._host_ir
        text = ptx.replace('"', r"\22").replace("\n", r"\0A")
        binary = f'gpu.binary @fa4_kernels [#gpu.object<{target}, assembly = "{text}">]'
        with fa4.simulator(self.chip):
            return fa4.compile(f"{host}{binary}\n}}", self.chip)[self.problems[0].call.name]

    def run(self, function, seed):
        """Returns the simulator's first report or None, and whether all outputs were right."""
        right = True
        for problem in self.problems:
            with fa4.simulator(self.chip, sms=self.sms, seed=seed) as simulator:
                try:
                    results = function(*problem.call.arguments)
                except RuntimeError as error:
                    # PTX that does not load is a fault of the mutation, not a finding.
                    if not str(error).startswith("cuLaunchKernel"):
                        raise
                    return str(error), False
                if warnings := simulator.warnings():
                    return warnings[0], False
            right &= problem.is_solved_by(results)
        return None, right


FP4_CACHE, FP4_QK = (None, "nvfp4", "nvfp4"), ("nvfp4", "nvfp4", "fp8")

KERNELS = [
    Kernel("sm_100a", "bf16 causal", forward(CAUSAL_SHAPES, causal=True)),
    Kernel("sm_100a", "bf16 dense", forward(DENSE_SHAPES)),
    Kernel("sm_100a", "nvfp4 causal", forward(CAUSAL_SHAPES, FP4_CACHE, causal=True)),
    Kernel("sm_100a", "native nvfp4 dense", forward(DENSE_SHAPES, FP4_QK)),
    Kernel("sm_100a", "fp4 products", fp4_products(DENSE_SHAPES)),
    Kernel("sm_100a", "pair", forward(PAIR_SHAPES, schedule="cluster = 2"), sms=2),
    Kernel("sm_100a", "extend", paged(queries=20), kind="extend", sms=2),
    Kernel("sm_100a", "decode", decode("nvfp4"), kind="decode"),
    Kernel("sm_100a", "backward", backward(), kind="dkv"),
    Kernel("sm_90a", "bf16 causal", forward(CAUSAL_SHAPES, causal=True)),
    Kernel("sm_90a", "bf16 dense", forward(DENSE_SHAPES)),
    Kernel("sm_90a", "nvfp4 causal", forward(CAUSAL_SHAPES, FP4_CACHE, causal=True)),
    Kernel("sm_90a", "multicast", forward(MULTICAST_SHAPES, dim=256, heads=2), sms=2),
]

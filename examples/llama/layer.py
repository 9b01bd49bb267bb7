"""A Llama decoder layer as one program on the GPU, for any number of tokens.

torch-mlir exports it, fa4 compiles its attention, and upstream's passes all the rest.

    layer.py compile sm_90a layer.so
    layer.py run layer.so
"""

import argparse
import ctypes
import json
import os
import sys
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray
from transformers import LlamaConfig
from transformers.models.llama.modeling_llama import LlamaDecoderLayer, LlamaRotaryEmbedding

import gpu_compiler
from device_program import DeviceProgram

CONFIG = LlamaConfig(
    hidden_size=128,
    intermediate_size=128,
    num_attention_heads=4,
    num_key_value_heads=2,
    attn_implementation="sdpa",
)
# Each of the layer's dozen roundings to bf16 is off by up to 2.3e-3.
BOUND = 1e-2


class Layers(torch.nn.Module):
    """Takes its weights as arguments, so that they are on the device like the rest."""

    def __init__(self, count: int) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.count = count
        # In a list, the layer's own parameters are not exported.
        self.layer = [LlamaDecoderLayer(CONFIG, layer_idx=0).bfloat16().eval()]
        self.weights = {name: x.detach() for name, x in self.layer[0].named_parameters()}
        # Larger scores make the result depend on the attention.
        for name in ("self_attn.q_proj.weight", "self_attn.o_proj.weight"):
            self.weights[name] *= 4

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        x, cos, sin, *weights = inputs
        named = dict(zip(self.weights, weights, strict=True))
        for _ in range(self.count):
            x = torch.func.functional_call(
                self.layer[0], named, x, {"position_embeddings": (cos, sin)}
            )
        return x

    def make_inputs(self, tokens: int) -> list[torch.Tensor]:
        x = torch.randn(1, tokens, CONFIG.hidden_size).bfloat16()
        cos, sin = LlamaRotaryEmbedding(CONFIG)(x, torch.arange(tokens)[None])
        return [x, cos, sin, *self.weights.values()]


def export(layers: Layers) -> str:
    # A machine that only runs the program need not have it.
    from torch_mlir import fx

    tokens = {1: torch.export.Dim("tokens", max=8192)}
    module = fx.export_and_import(
        layers,
        *layers.make_inputs(24),
        dynamic_shapes=[(tokens,) * 3 + (None,) * len(layers.weights)],
        output_type="linalg-on-tensors",
        func_name="layers",
    )
    return gpu_compiler.run_passes(str(module), ["func.func(llvm-request-c-wrappers)"])


def to_numpy(tensor: torch.Tensor) -> NDArray[Any]:
    return tensor.float().numpy().astype(ml_dtypes.bfloat16)


def count_copies() -> int | None:
    """The bytes that have gone to or from the host. Only the simulator counts them."""
    driver = ctypes.CDLL(os.environ.get("FA4_DRIVER") or "libcuda.so.1")
    if not hasattr(driver, "fa4sim_counters"):
        return None
    driver.fa4sim_counters.restype = ctypes.c_char_p
    counters = json.loads(driver.fa4sim_counters())
    return int(counters["bytes_to_device"] + counters["bytes_to_host"])


def run(library: Path, layers: Layers, lengths: list[int]) -> bool:
    program, passed = DeviceProgram(library), True
    for tokens in lengths:
        inputs = layers.make_inputs(tokens)
        buffers = [program.upload(to_numpy(x)) for x in inputs]
        before = count_copies()
        result = program.compute("layers", buffers, 3, ml_dtypes.bfloat16)
        after = count_copies()

        expected = layers(*(x.double() for x in inputs)).numpy()
        gap = program.download(result).astype(np.float64) - expected
        error = float(np.linalg.norm(gap) / np.linalg.norm(expected))
        copies = "" if before is None or after is None else f", {after - before} bytes copied"
        print(f"{tokens} tokens: a relative error of {error:.1e} against PyTorch{copies}")
        passed &= error < BOUND * layers.count
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--layers", type=int, default=1)
    commands = parser.add_subparsers(dest="command", required=True)
    compiling, running = commands.add_parser("compile"), commands.add_parser("run")
    compiling.add_argument("chip")
    for command in (compiling, running):
        command.add_argument("library", type=Path)
    running.add_argument("--tokens", type=int, nargs="+", default=[5, 40])
    options = parser.parse_args()

    layers = Layers(options.layers)
    if options.command == "compile":
        lowered = gpu_compiler.lower(export(layers), options.chip)
        gpu_compiler.link(lowered, options.chip, options.library)
    elif not run(options.library, layers, options.tokens):
        sys.exit("the result differs from PyTorch's")


if __name__ == "__main__":
    main()

"""Checks that twelve layers of the Llama example compile no more kernels than one."""

import re

import gpu_compiler
import layer


def count_kernels(layers):
    passes = [*gpu_compiler.ON_TENSORS, "fa4-pipeline{chip=sm_90a abi=device cubin=false}"]
    lowered = gpu_compiler.run_passes(layer.export(layer.Layers(layers)), passes)
    assert len(re.findall(r"call @\w+_on_device", lowered)) == layers
    return lowered.count(".visible .entry")


one, twelve = count_kernels(1), count_kernels(12)
print(f"{one} kernels for one layer, and {twelve} for twelve")
assert 0 < twelve <= one

"""Builds a main function around fa4 ops, and runs it with stock MLIR's tools."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import ml_dtypes
import numpy as np

BF16, E2M1 = ml_dtypes.bfloat16, ml_dtypes.float4_e2m1fn
E4M3, E8M0 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu
MLIR_NAMES = {
    BF16: "bf16",
    np.float16: "f16",
    np.float32: "f32",
    np.uint8: "i8",
    np.int32: "i32",
    np.bool_: "i1",
    E2M1: "f4E2M1FN",
    E4M3: "f8E4M3FN",
    ml_dtypes.float8_e5m2: "f8E5M2",
    E8M0: "f8E8M0FNU",
}
ON_CPU = ["--fa4-decompose"]
ON_SIMULATOR = ["--fa4-pipeline=chip=sm_100a cubin=false"]
LOWERING = [
    "--convert-elementwise-to-linalg",
    "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops",
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]


def tensor_type(shape: Sequence[int | str], element: str) -> str:
    return f"tensor<{'x'.join([*map(str, shape), element])}>"


def pipe(command: Sequence[str], text: str) -> str:
    return subprocess.run(command, input=text, text=True, stdout=subprocess.PIPE, check=True).stdout


def decompose_softmax(text: str) -> str:
    """Upstream offers that only as a transform op."""
    script = """module attributes {transform.with_named_sequence} {
      transform.named_sequence @__transform_main(%root: !transform.any_op) {
        %ops = transform.structured.match ops{["linalg.softmax"]} in %root
            : (!transform.any_op) -> !transform.any_op
        transform.structured.decompose_interface %ops : (!transform.any_op) -> !transform.any_op
        transform.yield
      }
    }"""
    with tempfile.NamedTemporaryFile("w", suffix=".mlir") as file:
        print(script, file=file, flush=True)
        preload = f"--transform-preload-library=transform-library-paths={file.name}"
        return pipe(["mlir-opt", preload, "--transform-interpreter"], text)


def parse_memref(text: str) -> np.ndarray:
    header, _, data = text.partition("data =")
    shape = [int(size) for size in re.findall(r"\d+", header.split("sizes")[1].split("]")[0])]
    # The runner prints stray elements for an empty tensor.
    bits = re.findall(r"-?\d+", data) if all(shape) else []
    return np.array(bits, np.int32).view(np.float32).reshape(shape)


class Program:
    """A main function in the making. Values are (name, type) pairs."""

    def __init__(self, module: str = "module {}") -> None:
        """Main can call the functions of `module`."""
        self.module = module
        self.lines: list[str] = []

    def add(self, op: str, *types: str) -> list[tuple[str, str]]:
        names = [f"%v{len(self.lines)}_{i}" for i in range(len(types))]
        self.lines.append(f"{', '.join(names)} = {op}")
        return list(zip(names, types, strict=True))

    def constant(self, array: np.ndarray, dynamic_axes: int = 0) -> tuple[str, str]:
        element = MLIR_NAMES[array.dtype.type]
        static = tensor_type(array.shape, element)
        listed = str(array.tolist()).lower() if element == "i1" else f'"0x{array.tobytes().hex()}"'
        data = f"arith.constant dense<{listed}>"
        [(name, _)] = self.add(f"{data if array.size else 'tensor.empty()'} : {static}", static)
        dynamic = tensor_type(["?"] * dynamic_axes + [*array.shape[dynamic_axes:]], element)
        return self.add(f"tensor.cast {name} : {static} to {dynamic}", dynamic)[0]

    def fa4(
        self,
        op: str,
        operands: Sequence[tuple[str, str]],
        *results: str,
        attributes: str = "",
        **keywords: tuple[str, str],
    ) -> list[tuple[str, str]]:
        names, types = (", ".join(column) for column in zip(*operands, strict=True))
        for keyword, (name, type_) in keywords.items():
            names, types = f"{names} {keyword}({name})", f"{types}, {type_}"
        signature = f"({types}) -> ({', '.join(results)})"
        return self.add(f"fa4.{op} {names} {{{attributes}}} : {signature}", *results)

    def run(self, *values: tuple[str, str], passes: Sequence[str] = ON_CPU) -> list[np.ndarray]:
        """Returns the values, which are printed as bits to lose nothing."""
        for name, type_ in values:
            wide, bits = (re.sub(r"b?f\d+>", f"{element}>", type_) for element in ("f32", "i32"))
            if wide != type_:
                [(name, _)] = self.add(f"arith.extf {name} : {type_} to {wide}", wide)
            [(name, _)] = self.add(f"arith.bitcast {name} : {wide} to {bits}", bits)
            [(name, _)] = self.add(f"tensor.cast {name} : {bits} to tensor<*xi32>", "")
            self.lines.append(f"func.call @printMemrefI32({name}) : (tensor<*xi32>) -> ()")
        declaration = "func.func private @printMemrefI32(tensor<*xi32>)"
        main = "\n".join([declaration, "func.func @main() {", *self.lines, "return", "}"])
        source = self.module.replace("module {", "module {\n" + main, 1)

        libraries = Path(shutil.which("mlir-runner") or "").resolve().parents[1] / "lib"
        runner = ["mlir-runner", "--entry-point-result=void"]
        runner += [f"--shared-libs={libraries}/libmlir_{c}runner_utils.so" for c in ("", "c_")]
        if runtime := os.environ.get("FA4_RUNTIME"):
            runner.append(f"--shared-libs={runtime}")
        upstream = pipe(["fa4-opt", *passes], source)
        if "linalg.softmax" in upstream:
            upstream = decompose_softmax(upstream)
        output = pipe(runner, pipe(["mlir-opt", *LOWERING], upstream))
        return [parse_memref(text) for text in output.split("Unranked Memref")[1:]]


def call(module, arrays, passes):
    name, inputs, result = re.search(r"func.func @(\w+)\((.*)\) -> (\S+)", module).groups()
    types = re.findall(r"tensor<\S+?>", inputs)
    program, names = Program(module), []
    for array, type_ in zip(arrays, types, strict=True):
        value, static = program.constant(array)
        names += [program.add(f"tensor.cast {value} : {static} to {type_}", type_)[0][0]]
    signature = f"({', '.join(types)}) -> {result}"
    outputs = program.add(f"func.call @{name}({', '.join(names)}) : {signature}", result)
    return program.run(*outputs, passes=passes)[0]

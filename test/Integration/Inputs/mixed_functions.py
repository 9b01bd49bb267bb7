"""Runs fa4 ops from a main function, on host memory, and compares them with NumPy."""

import subprocess

import numpy as np
import pytest

import reference
from programs import ON_CPU, ON_SIMULATOR, Program, tensor_type
from reference import F16, gaussian, random_qkv

BUFFERIZE = [
    "--convert-elementwise-to-linalg",
    "--one-shot-bufferize=bufferize-function-boundaries",
]
ROUTES = [ON_SIMULATOR, [*BUFFERIZE, *ON_SIMULATOR], [*BUFFERIZE, "--canonicalize", *ON_CPU]]


@pytest.mark.parametrize("passes", ROUTES)
def test_slices_captures_and_fp4(passes):
    q, k, v = random_qkv(2, 70, 90, heads=2, kv_heads=1, dim=32, dtype=F16)
    slopes = gaussian(2, np.float32, seed=5)
    program = Program()
    whole, whole_type = program.constant(q.repeat(2, axis=1))
    type_ = tensor_type(q.shape, "f16")
    slicing = f"tensor.extract_slice {whole}[0, 1, 0, 0] {list(q.shape)} [1, 2, 1, 1]"
    [queries] = program.add(f"{slicing} : {whole_type} to {type_}", type_)

    keys = program.constant(k, dynamic_axes=2)
    stored = [tensor_type(["?", "?", 1, n], x) for n, x in ((32, "f4E2M1FN"), (2, "f8E4M3FN"))]
    parts = program.fa4("quantize", [keys], *stored, "tensor<f32>")
    [rounded] = program.fa4("dequantize", parts, keys[1])
    captured, _ = program.constant(slopes)
    [(axis, _)] = program.add("arith.constant 1 : index", "index")
    [(count, _)] = program.add(f"tensor.dim {keys[0]}, {axis} : {keys[1]}", "index")
    results = program.fa4(
        "attention", [queries, rounded, program.constant(v)], type_, "tensor<2x2x70xf32>"
    )
    program.lines[-1] += f""" score_mod(%s: f32, %b: i32, %h: i32, %i: i32, %j: i32) {{
      %head = arith.index_cast %h : i32 to index
      %slope = tensor.extract {captured}[%head] : tensor<2xf32>
      %keys = arith.index_cast {count} : index to i32
      %distance = arith.subi %keys, %j : i32
      %real = arith.sitofp %distance : i32 to f32
      %sum = math.fma %slope, %real, %s : f32
      fa4.yield %sum : f32
    }}"""

    out, lse = program.run(*results, passes=passes)
    expected = reference.attention(
        q,
        reference.quantize(k, "nvfp4"),
        v,
        score_mod=lambda score, b, h, i, j: score + slopes[h] * (90 - j),
    )
    reference.assert_close((out.astype(F16), lse), expected)


def test_a_failure_names_the_op_and_ends_the_program(capfd):
    q, k, v = random_qkv(2, 20, 30, dim=32, dtype=F16)
    program = Program()
    operands = [program.constant(x, dynamic_axes=2) for x in (q, k[:1], v)]
    out = program.fa4("attention", operands, operands[0][1])
    with pytest.raises(subprocess.CalledProcessError) as failure:
        program.run(*out, passes=[*ON_SIMULATOR, "--mlir-print-debuginfo"])
    assert failure.value.returncode == 1
    message = capfd.readouterr().err
    assert "<stdin>:10:9: error: k's batch must" in message, message


@pytest.mark.parametrize("passes", [ON_CPU, ON_SIMULATOR])
def test_canonicalizing_keeps_a_constant_false_out_of_range(passes):
    q, k, v = random_qkv(1, 4, 9, heads=1, dim=32, dtype=F16)
    program = Program()
    [(keep, _)] = program.add("arith.constant dense<true> : tensor<5xi1>", "")
    operands = [program.constant(x) for x in (q, k, v)]
    out = program.fa4("attention", operands, operands[0][1])
    program.lines[-1] += f""" mask_mod(%b: i32, %h: i32, %i: i32, %j: i32) {{
      %key = arith.index_cast %j : i32 to index
      %kept = tensor.extract {keep}[%key] : tensor<5xi1>
      fa4.yield %kept : i1
    }}"""
    [out] = program.run(*out, passes=["--canonicalize", *passes])
    expected, _ = reference.attention(q, k[:, :5], v[:, :5])
    reference.assert_output_close(out.astype(F16), expected, reference.BOUNDS[F16])

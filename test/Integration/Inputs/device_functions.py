"""Compiles functions for abi=device with the example's compiler, and compares them with NumPy."""

import ctypes
import json
import os

import numpy as np
import pytest

import gpu_compiler
import reference
from device_program import DeviceProgram
from reference import F16, gaussian, random_qkv, relative_error

FA4 = "fa4-pipeline{chip=sm_100a abi=device cubin=false}"
UPSTREAM = ["convert-elementwise-to-linalg", *gpu_compiler.BUFFERIZE, *gpu_compiler.TO_KERNELS]
# Upstream's deallocation refuses a function that has a `gpu.wait`.
AFTER_FA4 = [name for name in UPSTREAM if name != "buffer-deallocation-pipeline"]
ORDERS = pytest.mark.parametrize("passes", [[*UPSTREAM, FA4], [FA4, *AFTER_FA4]])
TYPES = """
!x = tensor<2x?x2x32xf16>
!m = memref<2x?x2x32xf16>
"""
WRAPPED = "attributes {llvm.emit_c_interface}"
# Each of up to four attentions rounds its weights and its result to f16, by 3e-4 each.
BOUND = 2e-3


def count(*names):
    driver = ctypes.CDLL(os.environ["FA4_DRIVER"])
    driver.fa4sim_counters.restype = ctypes.c_char_p
    counters = json.loads(driver.fa4sim_counters())
    return sum(counters[name] for name in names)


@pytest.fixture
def run(tmp_path):
    """Gives the result if there is one, and else the last argument."""

    def compile_and_call(source, passes, *arrays, returns=True, waits=None):
        lowered = gpu_compiler.run_passes(TYPES + source, passes)
        gpu_compiler.link(lowered, "sm_100a", tmp_path / "f.so")
        program = DeviceProgram(tmp_path / "f.so")
        buffers = [program.upload(x) for x in arrays]
        copied, waited = count("bytes_to_device", "bytes_to_host"), count("host_waits")
        result = program.compute("f", buffers, 4, F16) if returns else program.call("f", buffers)
        assert count("bytes_to_device", "bytes_to_host") == copied
        assert waits is None or count("host_waits") - waited == waits
        return program.download(result or buffers[-1])

    return compile_and_call


def attend(q, k, v, **options):
    return reference.attention(q, k, v, **options)[0]


def qkv(tokens=40):
    return random_qkv(2, tokens, tokens, heads=2, kv_heads=2, dim=32, dtype=F16)


@ORDERS
def test_between_upstream_kernels(run, passes):
    source = f"""func.func @f(%q: !x, %k: !x, %v: !x) -> !x {WRAPPED} {{
      %sum = arith.addf %q, %k : !x
      %o = fa4.attention %sum, %k, %v {{causal}} : (!x, !x, !x) -> !x
      %residual = arith.addf %o, %q : !x
      return %residual : !x
    }}"""
    q, k, v = qkv()
    expected = attend(q + k, k, v, causal=True) + q
    assert relative_error(run(source, passes, q, k, v), expected) < BOUND


def test_loops_branches_and_calls(run):
    source = f"""func.func private @step(%q: !m, %k: !m, %v: !m, %o: !m) {{
      fa4.on_buffers %q, %k, %v outs(%o) : (!m, !m, !m, !m) -> () {{
      ^bb0(%a: !x, %b: !x, %c: !x):
        %d = fa4.attention %a, %b, %c : (!x, !x, !x) -> !x
        fa4.return %d : !x
      }}
      return
    }}
    func.func @f(%q: !m, %k: !m, %v: !m, %o: !m) {WRAPPED} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      scf.for %i = %c0 to %c3 step %c1 {{
        %odd = arith.cmpi eq, %i, %c1 : index
        scf.if %odd {{
          fa4.on_buffers %o, %k, %v outs(%q) : (!m, !m, !m, !m) -> () {{
          ^bb0(%a: !x, %b: !x, %c: !x):
            %d = fa4.attention %a, %b, %c {{causal}} : (!x, !x, !x) -> !x
            fa4.return %d : !x
          }}
        }} else {{
          func.call @step(%q, %k, %v, %o) : (!m, !m, !m, !m) -> ()
        }}
      }}
      return
    }}"""
    q, k, v = qkv()
    expected = attend(attend(attend(q, k, v), k, v, causal=True), k, v)
    assert relative_error(run(source, [FA4], q, k, v, 0 * q, returns=False), expected) < BOUND


def test_tokens_order_it_without_a_wait(run):
    source = f"""func.func @f(%q: !m, %k: !m, %v: !m, %o: !m) {WRAPPED} {{
      %t0 = gpu.wait async
      %t1 = gpu.memcpy async [%t0] %q, %k : !m, !m
      %t2 = fa4.on_buffers %t1, %q, %k, %v outs(%o)
          : (!gpu.async.token, !m, !m, !m, !m) -> !gpu.async.token {{
      ^bb0(%a: !x, %b: !x, %c: !x):
        %d = fa4.attention %a, %b, %c {{num_splits = 2}} : (!x, !x, !x) -> !x
        fa4.return %d : !x
      }}
      gpu.wait [%t2]
      return
    }}"""
    assert "gpu.alloc async" in gpu_compiler.run_passes(TYPES + source, [FA4])
    q, k, v = qkv(300)
    # The one wait is the function's own, at its end.
    out = run(source, [FA4], q, k, v, 0 * q, returns=False, waits=1)
    assert relative_error(out, attend(k, k, v)) < BOUND


@ORDERS
def test_append_works_in_place(run, passes):
    source = f"""func.func @f(%new: !x, %at: tensor<2x?xi32>, %cache: !x) -> !x {WRAPPED} {{
      %longer = fa4.append %new, %at, %cache : (!x, tensor<2x?xi32>, !x) -> !x
      %o = fa4.attention %new, %longer, %longer : (!x, !x, !x) -> !x
      return %o : !x
    }}"""
    lowered = gpu_compiler.run_passes(TYPES + source, passes)
    assert "memcpy" not in lowered and "memref.copy" not in lowered
    new, cache = gaussian((2, 3, 2, 32), F16, seed=1), qkv()[1]
    out = run(source, passes, new, np.array([[5, 6, 7], [77, 78, 79]], np.int32), cache)
    cache[0, 5:8], cache[1, 37:] = new
    assert relative_error(out, attend(new, cache, cache)) < BOUND


@ORDERS
def test_transposes_cost_no_kernel(run, passes):
    source = f"""!h = tensor<2x2x40x32xf16>
    !t = tensor<2x40x2x32xf16>
    func.func @f(%x: !h) -> !h {WRAPPED} {{
      %e = tensor.empty() : !t
      %q = linalg.transpose ins(%x : !h) outs(%e : !t) permutation = [0, 2, 1, 3]
      %o = fa4.attention %q, %q, %q : (!t, !t, !t) -> !t
      %g = tensor.empty() : !h
      %y = linalg.transpose ins(%o : !t) outs(%g : !h) permutation = [0, 2, 1, 3]
      return %y : !h
    }}"""
    assert "gpu.launch_func" not in gpu_compiler.run_passes(TYPES + source, passes)
    q = qkv()[0]
    out = run(source, passes, q.swapaxes(1, 2))
    assert relative_error(out.swapaxes(1, 2), attend(q, q, q)) < BOUND

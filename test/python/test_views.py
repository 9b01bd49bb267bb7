"""Views and constants in a function that fa4.compile takes."""

import numpy as np
import pytest

import fa4_mlir as fa4
import reference
from reference import BF16, BOUNDS, gaussian


def run(device, text, *arrays):
    return device.get(fa4.compile(text, chip=device.chip)["f"](*map(device.put, arrays)))


def assert_attends(out, *qkv, **options):
    reference.assert_output_close(out, reference.attention(*qkv, **options)[0], BOUNDS[BF16])


FUSED = """
!x = tensor<2x?x2x64xbf16>
!all = tensor<2x?x6x64xbf16>
func.func @f(%qkv: tensor<2x?x384xbf16>) -> tensor<2x?x128xbf16> {
  %c1 = arith.constant 1 : index
  %n = tensor.dim %qkv, %c1 : tensor<2x?x384xbf16>
  %all = tensor.expand_shape %qkv [[0], [1], [2, 3]] output_shape [2, %n, 6, 64]
      : tensor<2x?x384xbf16> into !all
  %q = tensor.extract_slice %all[0, 0, 0, 0] [2, %n, 2, 64] [1, 1, 3, 1] : !all to !x
  %k = tensor.extract_slice %all[0, 0, 1, 0] [2, %n, 2, 64] [1, 1, 3, 1] : !all to !x
  %v = tensor.extract_slice %all[0, 0, 2, 0] [2, %n, 2, 64] [1, 1, 3, 1] : !all to !x
  %o = fa4.attention %q, %k, %v {causal} : (!x, !x, !x) -> !x
  %flat = tensor.collapse_shape %o [[0], [1], [2, 3]] : !x into tensor<2x?x128xbf16>
  return %flat : tensor<2x?x128xbf16>
}"""


@pytest.mark.parametrize("tokens", [1, 150])
def test_slices_of_a_fused_projection(device, tokens):
    qkv = gaussian((2, tokens, 384), BF16, seed=1)
    parts = np.moveaxis(qkv.reshape(2, tokens, 2, 3, 64), 3, 0)
    assert_attends(run(device, FUSED, qkv).reshape(2, tokens, 2, 64), *parts, causal=True)


TRANSPOSED = """
!h = tensor<1x2x70x64xbf16>
!t = tensor<1x70x2x64xbf16>
func.func @f(%x: !h) -> !h {
  %e = tensor.empty() : !t
  %q = linalg.transpose ins(%x : !h) outs(%e : !t) permutation = [0, 2, 1, 3]
  %o = fa4.attention %q, %q, %q : (!t, !t, !t) -> !t
  %g = tensor.empty() : !h
  %y = linalg.transpose ins(%o : !t) outs(%g : !h) permutation = [0, 2, 1, 3]
  return %y : !h
}"""


def test_transposes(device):
    x = gaussian((1, 2, 70, 64), BF16, seed=2)
    assert_attends(run(device, TRANSPOSED, x).swapaxes(1, 2), *[x.swapaxes(1, 2)] * 3)


def test_a_slice_that_no_kernel_can_read_is_refused(device):
    text = """
    !t = tensor<1x9x1x64xbf16>
    func.func @f(%x: tensor<1x9x1x72xbf16>) -> !t {
      %q = tensor.extract_slice %x[0, 0, 0, 3] [1, 9, 1, 64] [1, 1, 1, 1]
          : tensor<1x9x1x72xbf16> to !t
      %o = fa4.attention %q, %q, %q : (!t, !t, !t) -> !t
      return %o : !t
    }"""
    with pytest.raises(ValueError, match="16"):
        run(device, text, gaussian((1, 9, 1, 72), BF16, seed=3))


@pytest.mark.parametrize("elements", ["true", "[true, false, true, true, false]"])
def test_a_constant_is_false_out_of_range(device, elements):
    text = f"""
    !t = tensor<1x9x1x64xbf16>
    func.func @f(%x: !t) -> !t {{
      %keep = arith.constant dense<{elements}> : tensor<5xi1>
      %o = fa4.attention %x, %x, %x : (!t, !t, !t) -> !t
          mask_mod(%b: i32, %h: i32, %i: i32, %j: i32) {{
        %key = arith.index_cast %j : i32 to index
        %kept = tensor.extract %keep[%key] : tensor<5xi1>
        fa4.yield %kept : i1
      }}
      return %o : !t
    }}"""
    x = gaussian((1, 9, 1, 64), BF16, seed=4)
    seen = x[:, :5] if elements == "true" else x[:, [0, 2, 3]]
    assert_attends(run(device, text, x), x, seen, seen)

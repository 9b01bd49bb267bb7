"""Masks of many ops."""

import numpy as np
import pytest

import fa4_mlir as fa4
import reference
from reference import BF16, BOUNDS, gaussian


def stripes(comparisons):
    """Keeps a key where an odd number of `key <= query + 3 * n` hold."""
    steps = [
        f"""%c{n} = arith.constant {3 * n} : i32
        %edge{n} = arith.addi %i, %c{n} : i32
        %below{n} = arith.cmpi sle, %j, %edge{n} : i32
        %odd{n + 1} = arith.xori %odd{n}, %below{n} : i1"""
        for n in range(comparisons)
    ]
    return f"""!t = tensor<1x200x1x64xbf16>
    func.func @f(%x: !t) -> !t {{
      %o = fa4.attention %x, %x, %x : (!t, !t, !t) -> !t
          mask_mod(%b: i32, %h: i32, %i: i32, %j: i32) {{
        %odd0 = arith.constant false
        {" ".join(steps)}
        fa4.yield %odd{comparisons} : i1
      }}
      return %o : !t
    }}"""


@pytest.mark.parametrize("comparisons", [9, 128])
def test_comparisons_joined_by_xor(device, comparisons):
    x = gaussian((1, 200, 1, 64), BF16, seed=1)
    out = fa4.compile(stripes(comparisons), chip=device.chip)["f"](device.put(x))
    rows, keys = np.ogrid[:200, :200]
    keeps = sum(keys <= rows + 3 * n for n in range(comparisons)) % 2 == 1
    expected, _ = reference.attention(x, x, x, mask=keeps)
    reference.assert_output_close(device.get(out), expected, BOUNDS[BF16])


def test_too_many_ops_are_refused():
    with pytest.raises(ValueError, match="4096"):
        fa4.compile(stripes(2000), chip="sm_100a")

"""Tiles fa4.attention with upstream's transform dialect, and compares it with NumPy."""

import pytest

import gpu_compiler
import reference
from programs import ON_CPU, ON_SIMULATOR, call, tensor_type
from reference import F16, gaussian, random_qkv, relative_error

SCRIPT = """module attributes {{transform.with_named_sequence}} {{
  transform.named_sequence @__transform_main(%root: !transform.any_op) {{
    %op = transform.structured.match ops{{["fa4.attention"]}} in %root
        : (!transform.any_op) -> !transform.any_op
    %tiled, %loops:3 = transform.structured.tile_using_for %op tile_sizes {sizes}
        : (!transform.any_op)
        -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }}
}}"""


@pytest.mark.parametrize("sizes", [[1, 2, 16], [2, 1, 25]])
@pytest.mark.parametrize(
    "attributes,options",
    [("causal", {"causal": True}), ("window = array<i64: 9, 3>", {"window": (9, 3)})],
)
def test_tiles_give_the_whole(tmp_path, sizes, attributes, options):
    q, k, v = random_qkv(3, 40, 56, heads=4, kv_heads=2, dim=32, dtype=F16)
    bias = gaussian((1, 4, 40, 56), F16, seed=3)
    qs, ks, biases = (tensor_type(x.shape, "f16") for x in (q, k, bias))
    source = f"""func.func @f(%q: {qs}, %k: {ks}, %v: {ks}, %bias: {biases}) -> {qs} {{
      %o = fa4.attention %q, %k, %v bias(%bias) {{{attributes}}}
          : ({qs}, {ks}, {ks}, {biases}) -> {qs}
      return %o : {qs}
    }}"""
    script = tmp_path / "tile.mlir"
    script.write_text(SCRIPT.format(sizes=sizes))
    preload = f"transform-preload-library{{transform-library-paths={script}}}"
    tiled = gpu_compiler.run_passes(source, [preload, "transform-interpreter"])
    assert tiled.count("scf.for") == 3

    expected, _ = reference.attention(q, k, v, bias=bias, **options)
    for passes in ON_CPU, ON_SIMULATOR:
        # The weights and the result are rounded to f16, by 3e-4 each.
        assert relative_error(call(tiled, [q, k, v, bias], passes), expected) < 6e-4

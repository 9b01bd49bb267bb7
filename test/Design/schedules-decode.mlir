// Test 6 of the design, for the decode kernel. Every field is set, so the table plays no part.

// RUN: %python %S/Inputs/schedules.py sm_90a %s

// Sizes of tiles
// CASE: rows = 8, keys = 16, roles = [#together]
// CASE: rows = 8, keys = 48, roles = [#together]
// CASE: rows = 24, keys = 16, roles = [#together]
// Other orders, and no lag
// CASE: rows = 8, keys = 16, roles = [#apart]
// CASE: rows = 8, keys = 16, roles = [#in_order]

// DEFINE: %{fields} =
// DEFINE: %{refuse} = sed 's/FIELDS/keys = 16, %{fields}/' %s | not fa4-opt --chip=sm_90a --emit=ptx 2>&1 | FileCheck %s

// REDEFINE: %{fields} = rows = 8, roles = [#qk_before_k]
// RUN: %{refuse} --check-prefix=DEPENDENCE
// DEPENDENCE: <stdin>:{{[0-9:]+}} error: the schedule runs step "qk" before "k", whose result it needs, in role "decode"

// REDEFINE: %{fields} = rows = 8, persistent = true, roles = [#together]
// RUN: %{refuse} --check-prefix=PERSISTENT
// PERSISTENT: <stdin>:{{[0-9:]+}} error: 'fa4_tile.kernel' op cannot be persistent, as each warp has its own item

#epilogue = ["total", "scale_part", "store_part", "store_max", "store_total", "normalize", "o", "store_direct", "lse"]
#steps = ["q", "qk", "k", "v_codes", "v_scales", "max", "sum", "p", "rescale", "v_wide", "pv", #epilogue]
#lagging = ["qk", "max", "sum", "p", "rescale", "v_wide", "pv"]
#together = #fa4_tile.role<name = "decode", warps = 1, registers = 248, computes = true, steps = #steps, lagging = #lagging>
#qk_before_k = #fa4_tile.role<name = "decode", warps = 1, registers = 248, computes = true, steps = #steps>
#apart = #fa4_tile.role<name = "decode", warps = 1, registers = 248, computes = true, lagging = #lagging,
                        steps = ["q", "qk", "k", "max", "sum", "p", "rescale", "v_wide", "pv", "v_codes", "v_scales", #epilogue]>
#in_order = #fa4_tile.role<name = "decode", warps = 1, registers = 248, computes = true,
                           steps = ["q", "k", "qk", "max", "sum", "p", "rescale", "v_codes", "v_scales", "v_wide", "pv", #epilogue]>

#schedule = #fa4_tile.schedule<rescale_slack = 0, FIELDS>

!q = tensor<?x3x4x64xbf16>
!lse = tensor<?x4x3xf32>
!kv = tensor<?x16x1x64xbf16>
!codes = tensor<?x16x1x64xf4E2M1FN>
!scales = tensor<?x16x1x4xf8E4M3FN>
!lengths = tensor<?xi32>
!table = tensor<?x?xi32>

func.func @decode(%q: !q, %k: !kv, %codes: !codes, %scales: !scales, %global: tensor<f32>, %lengths: !lengths, %table: !table)
    -> (!q, !lse) {
  %v = fa4.dequantize %codes, %scales, %global : (!codes, !scales, tensor<f32>) -> !kv
  %o, %lse = fa4.attention %q, %k, %v kv_lengths(%lengths) page_table(%table) {causal, fa4_tile.decode_schedule = #schedule}
      : (!q, !kv, !kv, !lengths, !table) -> (!q, !lse)
  return %o, %lse : !q, !lse
}

// Schedules under which a careless lowering has a hazard, though its numbers are right.

// RUN: %python %S/Inputs/schedules.py sm_90a %s

// With few queries, most rows of Q are a constant zero. The next load must not get that register while QK runs.
// CASE: roles = [#loads_v, #load_k]
// The signal after PV comes from one lane, so it does not free the slot from which the others read the row sums.
// CASE: roles = [#scores, #output, #load]

#finish = ["normalize", "o", "store_direct"]
#loads_v = #fa4_tile.role<name = "compute", warps = 4, registers = 160, mma = wgmma, copy = direct,
                          steps = ["q", "qk", "v", "max", "sum", "p", "rescale", "pv", "total", #finish]>
#load_k = #fa4_tile.role<name = "load", warps = 2, registers = 160, copy = direct, steps = ["k"]>
#scores = #fa4_tile.role<name = "scores", warps = 4, registers = 160, mma = wgmma, copy = direct,
                         steps = ["q", "qk", "max", "sum", "p", "total"]>
#output = #fa4_tile.role<name = "output", warps = 4, registers = 160, mma = wgmma, copy = direct,
                         steps = ["pv", "rescale", #finish], lagging = ["pv"]>
#load = #fa4_tile.role<name = "load", warps = 1, registers = 160, copy = tma, steps = ["k", "v"]>
#schedule = #fa4_tile.schedule<rows = 64, keys = 64, split_keys = false, persistent = true, rings = [], FIELDS>

!q = tensor<4x1x1x64xbf16>
!kv = tensor<4x50x1x64xbf16>
!o = tensor<4x1x1x64xf32>

func.func @attention(%q: !q, %k: !kv, %v: !kv) -> !o {
  %o = fa4.attention %q, %k, %v {fa4_tile.decode_schedule = #schedule} : (!q, !kv, !kv) -> !o
  return %o : !o
}

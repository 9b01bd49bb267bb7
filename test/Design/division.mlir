// Test 6 of the design, for how work is divided: any division runs on any kind of MMA.

// With 24 SMs, each split schedule makes at least two parts.
// RUN: %python %S/Inputs/schedules.py sm_90a %s 24
// RUN: %python %S/Inputs/schedules.py sm_100a %s 24

// WITH: pack_heads = false, split_keys = false
// WITH: pack_heads = true, split_keys = false
// WITH: pack_heads = false, split_keys = true
// WITH: pack_heads = true, split_keys = true

// mma.sync, with a work item for each warp, and with several warps and TMA
// CASE: rows = 16, keys = 32, roles = [#per_warp], rings = []
// CASE: rows = 64, keys = 64, roles = [#mma_sync, #load, #store], rings = [#k, #v]
// wgmma, with Q in registers, and with all loads by cp.async
// CASE sm_90a: rows = 64, keys = 128, roles = [#wgmma, #load, #store], rings = [#k, #v]
// CASE sm_90a: rows = 64, keys = 64, roles = [#wgmma_from_slots, #cp_async, #store], rings = [#k, #v]
// tcgen05, with 128 rows and with 64
// CASE sm_100a: rows = 128, keys = 128, roles = [#softmax, #tcgen05, #load, #store], rings = [#s, #k, #v]
// CASE sm_100a: rows = 64, keys = 64, roles = [#softmax_from_slots, #tcgen05, #cp_async, #store], rings = [#s, #k, #v]
// Keys as the M side of both products
// CASE sm_90a: rows = 16, keys = 64, swap_ab = ["qk", "pv"], roles = [#wgmma_swapped, #few_rows, #load, #store], rings = [#k, #v]
// CASE sm_100a: rows = 16, keys = 64, swap_ab = ["qk", "pv"], roles = [#transpose, #few_rows, #tcgen05, #load, #store], rings = [#k, #v]

// Each kind of MMA really is the one that runs.
// DEFINE: %{chip} =
// DEFINE: %{fields} =
// DEFINE: %{ptx} = sed 's/FIELDS/pack_heads = true, rows = 64, keys = 64, %{fields}/' %s | fa4-opt --chip=%{chip} --emit=ptx \
// DEFINE:   | FileCheck %s --check-prefix
// REDEFINE: %{chip} = sm_100a
// REDEFINE: %{fields} = roles = [#mma_sync, #load, #store], rings = []
// RUN: %{ptx}=MMA-SYNC --implicit-check-not=tcgen05
// MMA-SYNC: mma.sync.aligned.m16n8k16
// REDEFINE: %{fields} = roles = [#softmax_from_slots, #tcgen05, #cp_async, #store], rings = [#s]
// RUN: %{ptx}=TCGEN05 --implicit-check-not=mma.sync --implicit-check-not=cp.async.bulk
// TCGEN05-DAG: tcgen05.mma
// TCGEN05-DAG: tcgen05.ld.sync.aligned.16x256b
// TCGEN05-DAG: cp.async.cg.shared.global
// REDEFINE: %{chip} = sm_90a
// REDEFINE: %{fields} = roles = [#wgmma, #load, #store], rings = []
// RUN: %{ptx}=WGMMA --implicit-check-not=mma.sync
// WGMMA: wgmma.mma_async.sync.aligned.m64n64k16

// RUN: sed 's/FIELDS/rows = 64, keys = 64, roles = [#wgmma, #load, #store]/' %s \
// RUN:   | not fa4-opt --chip=sm_100a --emit=ptx 2>&1 | FileCheck %s --check-prefix=LACKS
// LACKS: error: 'fa4_tile.dot' op "qk" cannot run in role "compute" of 4 warps on wgmma; sm_100a has tcgen05 for an issuer, mma_sync for

#update = ["max", "sum", "p", "rescale"]
#epilogue = ["total", "scale_part", "store_part", "store_max", "store_total", "normalize", "o", "store_direct", "lse"]

#per_warp = #fa4_tile.role<name = "all", warps = 1, registers = 248, mma = mma_sync, copy = direct,
                           steps = ["q", "k", "qk", "v", #update, "pv", #epilogue, "store"]>
#mma_sync = #fa4_tile.role<name = "compute", warps = 2, registers = 248, mma = mma_sync, copy = direct,
                           steps = ["q", "qk", #update, "pv", #epilogue]>
#wgmma = #fa4_tile.role<name = "compute", warps = 4, registers = 248, mma = wgmma, copy = direct,
                        steps = ["q", "qk", #update, "pv", #epilogue]>
#wgmma_from_slots = #fa4_tile.role<name = "compute", warps = 4, registers = 248, mma = wgmma,
                                   steps = ["qk", #update, "pv", #epilogue]>
#softmax = #fa4_tile.role<name = "softmax", warps = 4, registers = 248, copy = direct, steps = ["q", #update, #epilogue]>
#softmax_from_slots = #fa4_tile.role<name = "softmax", warps = 4, registers = 248, steps = [#update, #epilogue]>
#tcgen05 = #fa4_tile.role<name = "mma", warps = 1, registers = 248, mma = tcgen05, steps = ["qk", "pv"]>
#wgmma_swapped = #fa4_tile.role<name = "mma", warps = 4, registers = 248, mma = wgmma,
                                steps = ["qk", "qk_transposed", "pv", "pv_transposed"]>
#transpose = #fa4_tile.role<name = "transpose", warps = 4, registers = 248, steps = ["qk_transposed", "pv_transposed"]>
#few_rows = #fa4_tile.role<name = "softmax", warps = 1, registers = 248, copy = direct, steps = ["q", #update, #epilogue]>
#load = #fa4_tile.role<name = "load", warps = 1, registers = 248, copy = tma, steps = ["k", "v"]>
#cp_async = #fa4_tile.role<name = "load", warps = 2, registers = 248, copy = cp_async, steps = ["q", "k", "v"]>
#store = #fa4_tile.role<name = "store", warps = 1, registers = 248, copy = tma, steps = ["store"]>

#s = #fa4_tile.ring<members = ["qk", "p"], depth = 1, in_place = true>
#k = #fa4_tile.ring<members = ["k"], depth = 2>
#v = #fa4_tile.ring<members = ["v"], depth = 2>

#schedule = #fa4_tile.schedule<parts = 1, persistent = false, overlap_items = false, FIELDS>

!q = tensor<1x18x7x64xbf16>
!kv = tensor<1x2048x1x64xbf16>
!lse = tensor<1x7x18xf32>

func.func @attention(%q: !q, %k: !kv, %v: !kv) -> (!q, !lse) {
  %o, %lse = fa4.attention %q, %k, %v {causal, fa4_tile.schedule = #schedule} : (!q, !kv, !kv) -> (!q, !lse)
  return %o, %lse : !q, !lse
}

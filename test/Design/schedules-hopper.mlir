// Test 6 of the design: editing only the schedule gives different, correct kernels, and a
// schedule that cannot work is a diagnostic. Each case sets its own roles and rings.

// RUN: %python %S/Inputs/schedules.py sm_90a %s

// Ring depths
// CASE: parts = 1, persistent = true, roles = [#ping_pong, #load, #store], rings = [#k1, #v1]
// CASE: parts = 1, persistent = true, roles = [#ping_pong, #load, #store], rings = [#k2, #v2]
// CASE: parts = 1, persistent = true, roles = [#ping_pong, #load, #store], rings = [#k3, #v3]
// CASE: parts = 1, persistent = true, roles = [#ping_pong, #load, #store], rings = [#k4, #v4]
// A CTA for each work item
// CASE: parts = 1, persistent = false, roles = [#ping_pong, #load, #store], rings = [#k2, #v2]
// No ping-pong
// CASE: parts = 1, persistent = true, roles = [#overlapped, #load, #store], rings = [#k2, #v2]
// Other MMA orders
// CASE: parts = 1, persistent = true, roles = [#in_order, #load, #store], rings = [#k2, #v2]
// CASE: parts = 1, persistent = true, roles = [#pv_first, #load, #store], rings = [#k2, #v2]
// Items a fixed step apart, overlapped items, and clusters
// CASE: parts = 1, persistent = true, dynamic = false, roles = [#ping_pong, #load, #store], rings = [#k2, #v2]
// CASE: parts = 1, persistent = true, overlap_items = true, roles = [#ping_pong, #load, #store], rings = [#k2, #v2]
// CASE: parts = 1, persistent = true, cluster = 2, roles = [#ping_pong, #load, #store], rings = [#k1, #v1]
// One role for all copies, whose loads say nothing of its stores
// CASE: parts = 1, persistent = true, overlap_items = true, roles = [#ping_pong, #copy], rings = [#k2, #v2]
// Two Q tiles
// CASE: parts = 2, persistent = true, roles = [#tile0, #tile1, #load, #store], rings = [#k2, #v2]

// DEFINE: %{fields} =
// DEFINE: %{refuse} = sed 's/FIELDS/parts = 1, persistent = true, %{fields}/' %s \
// DEFINE:   | not fa4-opt --chip=sm_90a --emit=ptx 2>&1 | FileCheck %s

// REDEFINE: %{fields} = roles = [#pv_before_p, #load, #store], rings = []
// RUN: %{refuse} --check-prefix=DEPENDENCE
// DEPENDENCE: <stdin>:{{[0-9:]+}} error: the schedule runs step "pv" before "p", whose result it needs, in role "compute"

// The next K needs the one slot while V, which lags, still has it.
// REDEFINE: %{fields} = roles = [#overlapped, #load, #store], rings = [#kv1]
// RUN: %{refuse} --check-prefix=DEADLOCK
// DEADLOCK: <stdin>:{{[0-9:]+}} error: the schedule deadlocks: "compute" waits for 'k' ticket 1; "load" waits for a slot for 'k' ticket 1

#steps = ["qk", "pv", "max", "sum", "rescale", "p", "total", "normalize", "o", "lse"]
#ping_pong = #fa4_tile.role<name = "compute", warps = 8, registers = 232, steps = #steps, lagging = ["pv"], ping_pong = true>
#overlapped = #fa4_tile.role<name = "compute", warps = 8, registers = 232, steps = #steps, lagging = ["pv"]>
#in_order = #fa4_tile.role<name = "compute", warps = 8, registers = 232,
                           steps = ["qk", "max", "sum", "rescale", "p", "pv", "total", "normalize", "o", "lse"]>
#pv_first = #fa4_tile.role<name = "compute", warps = 8, registers = 232, lagging = ["pv"],
                           steps = ["pv", "qk", "max", "sum", "rescale", "p", "total", "normalize", "o", "lse"]>
#pv_before_p = #fa4_tile.role<name = "compute", warps = 8, registers = 232, steps = #steps>
#tile0 = #fa4_tile.role<name = "tile0", warps = 4, registers = 232, lagging = ["pv0"],
                        steps = ["qk0", "pv0", "max0", "sum0", "rescale0", "p0", "total0", "normalize0", "o0", "lse0"]>
#tile1 = #fa4_tile.role<name = "tile1", warps = 4, registers = 232, lagging = ["pv1"],
                        steps = ["qk1", "pv1", "max1", "sum1", "rescale1", "p1", "total1", "normalize1", "o1", "lse1"]>
#load = #fa4_tile.role<name = "load", warps = 1, registers = 40, steps = ["q", "q0", "q1", "k", "v"]>
#copy = #fa4_tile.role<name = "copy", warps = 1, registers = 40, steps = ["q", "k", "v", "store"]>
#store = #fa4_tile.role<name = "store", warps = 1, registers = 40, steps = ["store", "store0", "store1"]>

#k1 = #fa4_tile.ring<members = ["k"], depth = 1>
#k2 = #fa4_tile.ring<members = ["k"], depth = 2>
#k3 = #fa4_tile.ring<members = ["k"], depth = 3>
#k4 = #fa4_tile.ring<members = ["k"], depth = 4>
#v1 = #fa4_tile.ring<members = ["v"], depth = 1>
#v2 = #fa4_tile.ring<members = ["v"], depth = 2>
#v3 = #fa4_tile.ring<members = ["v"], depth = 3>
#v4 = #fa4_tile.ring<members = ["v"], depth = 4>
#kv1 = #fa4_tile.ring<members = ["k", "v"], depth = 1>

#schedule = #fa4_tile.schedule<rows = 128, keys = 64, rescale_slack = 0, polynomial = 0, FIELDS>

!x = tensor<?x?x1x64xbf16>
!lse = tensor<?x1x?xf32>

func.func @attention(%q: !x, %k: !x, %v: !x) -> (!x, !lse) {
  %o, %lse = fa4.attention %q, %k, %v {causal, fa4_tile.schedule = #schedule} : (!x, !x, !x) -> (!x, !lse)
  return %o, %lse : !x, !lse
}

// Test 6 of the design: editing only the schedule gives different, correct kernels, and a
// schedule that cannot work is a diagnostic. Each case sets its own roles and rings.

// RUN: %python %S/Inputs/schedules.py sm_100a %s

// Ring depths
// CASE: rows = 256, parts = 2, persistent = true, roles = #two_tiles, rings = [#s0, #s1, #k1, #v1]
// CASE: rows = 256, parts = 2, persistent = true, roles = #two_tiles, rings = [#s0, #s1, #k2, #v2]
// CASE: rows = 256, parts = 2, persistent = true, roles = #two_tiles, rings = [#s0, #s1, #k3, #v3]
// CASE: rows = 256, parts = 2, persistent = true, roles = #two_tiles, rings = [#s0, #s1, #k4, #v4]
// CASE: rows = 256, parts = 2, persistent = true, roles = #two_tiles, rings = [#s0, #s1, #kv3]
// A CTA for each work item
// CASE: rows = 256, parts = 2, persistent = false, roles = #two_tiles, rings = [#s0, #s1, #kv3]
// Claimed items, a CTA pair, P in two pieces, and overlapped items
// CASE: rows = 256, parts = 2, persistent = true, dynamic = true, roles = #two_tiles, rings = [#s0, #s1, #kv3]
// CASE: rows = 256, parts = 2, persistent = true, cluster = 2, roles = #two_tiles, rings = [#s0, #s1, #kv3]
// CASE: rows = 256, parts = 2, persistent = true, early_columns = 32, roles = #two_tiles, rings = [#s0, #s1, #kv3]
// CASE: rows = 256, parts = 2, persistent = true, overlap_items = true, roles = #two_tiles, rings = [#s0, #s1, #kv3]
// A pair with two roles that multiply, and signal each other
// CASE: rows = 256, parts = 2, persistent = true, cluster = 2, roles = #two_issuers, rings = [#s0, #s1, #kv3]
// One Q tile
// CASE: rows = 128, parts = 1, persistent = true, roles = #one_tile, rings = [#s, #kv3]
// Correction merged into softmax
// CASE: rows = 256, parts = 2, persistent = true, roles = #merged, rings = [#s0, #s1, #kv3]
// Other MMA orders
// CASE: rows = 256, parts = 2, persistent = true, roles = #in_order, rings = [#s0, #s1, #kv3]
// CASE: rows = 256, parts = 2, persistent = true, roles = #second_first, rings = [#s0, #s1, #kv3]

// DEFINE: %{fields} =
// DEFINE: %{refuse} = sed 's/FIELDS/rows = 256, parts = 2, persistent = true, %{fields}/' %s \
// DEFINE:   | not fa4-opt --chip=sm_100a --emit=ptx 2>&1 | FileCheck %s

// QK would overwrite the P that the PV after it needs.
// REDEFINE: %{fields} = roles = #qk_over_p, rings = [#s0, #s1, #kv3]
// RUN: %{refuse} --check-prefix=DEADLOCK
// DEADLOCK: <stdin>:{{[0-9:]+}} error: the schedule deadlocks: {{.*}}"mma" waits for a slot for 'qk0' ticket 1

// REDEFINE: %{fields} = roles = #two_tiles, rings = [#s0, #s1, #deep_o]
// RUN: %{refuse} --check-prefix=TOO-BIG
// TOO-BIG: <stdin>:{{[0-9:]+}} error: the schedule needs {{[0-9]+}} bytes of shared memory, but sm_100a has 232448

#softmax0 = #fa4_tile.role<name = "softmax0", warps = 4, registers = 168, steps = ["max0", "p0", "sum0", "total0", "lse0"]>
#softmax1 = #fa4_tile.role<name = "softmax1", warps = 4, registers = 168, steps = ["max1", "p1", "sum1", "total1", "lse1"]>
#correction = #fa4_tile.role<name = "correction", warps = 4, registers = 96,
                             steps = ["rescale0", "rescale1", "normalize0", "o0", "normalize1", "o1"]>
#mma = #fa4_tile.role<name = "mma", warps = 1, registers = 48, steps = ["pv0", "qk0", "pv1", "qk1"], lagging = ["pv0", "pv1"]>
#load = #fa4_tile.role<name = "load", warps = 1, registers = 48, steps = ["q", "q0", "q1", "k", "v"]>
#store = #fa4_tile.role<name = "store", warps = 1, registers = 48, steps = ["store", "store0", "store1"]>

#two_tiles = [#softmax0, #softmax1, #correction, #mma, #load, #store]
#one_tile = [
  #fa4_tile.role<name = "softmax", warps = 4, registers = 168, steps = ["max", "p", "sum", "total", "lse"]>,
  #fa4_tile.role<name = "correction", warps = 4, registers = 96, steps = ["rescale", "normalize", "o"]>,
  #fa4_tile.role<name = "mma", warps = 1, registers = 48, steps = ["qk", "pv"], lagging = ["pv"]>,
  #load, #store]
#merged = [
  #fa4_tile.role<name = "softmax0", warps = 4, registers = 200,
                 steps = ["max0", "p0", "sum0", "rescale0", "total0", "normalize0", "o0", "lse0"]>,
  #fa4_tile.role<name = "softmax1", warps = 4, registers = 200,
                 steps = ["max1", "p1", "sum1", "rescale1", "total1", "normalize1", "o1", "lse1"]>,
  #mma, #load, #store]
#in_order = [#softmax0, #softmax1, #correction, #load, #store,
  #fa4_tile.role<name = "mma", warps = 1, registers = 48, steps = ["qk0", "qk1", "pv0", "pv1"]>]
#two_issuers = [#softmax0, #softmax1, #correction, #load, #store,
  #fa4_tile.role<name = "qk", warps = 1, registers = 48, steps = ["qk0", "qk1"]>,
  #fa4_tile.role<name = "pv", warps = 1, registers = 48, steps = ["pv0", "pv1"]>]
#second_first = [#softmax0, #softmax1, #correction, #load, #store,
  #fa4_tile.role<name = "mma", warps = 1, registers = 48, steps = ["pv1", "qk1", "pv0", "qk0"], lagging = ["pv0", "pv1"]>]
#qk_over_p = [#softmax0, #softmax1, #correction, #load, #store,
  #fa4_tile.role<name = "mma", warps = 1, registers = 48, steps = ["qk0", "pv0", "qk1", "pv1"], lagging = ["pv0", "pv1"]>]

#s = #fa4_tile.ring<members = ["qk", "p"], depth = 2, in_place = true>
#s0 = #fa4_tile.ring<members = ["qk0", "p0"], depth = 1, in_place = true>
#s1 = #fa4_tile.ring<members = ["qk1", "p1"], depth = 1, in_place = true>
#k1 = #fa4_tile.ring<members = ["k"], depth = 1>
#k2 = #fa4_tile.ring<members = ["k"], depth = 2>
#k3 = #fa4_tile.ring<members = ["k"], depth = 3>
#k4 = #fa4_tile.ring<members = ["k"], depth = 4>
#v1 = #fa4_tile.ring<members = ["v"], depth = 1>
#v2 = #fa4_tile.ring<members = ["v"], depth = 2>
#v3 = #fa4_tile.ring<members = ["v"], depth = 3>
#v4 = #fa4_tile.ring<members = ["v"], depth = 4>
#kv3 = #fa4_tile.ring<members = ["k", "v"], depth = 3>
#deep_o = #fa4_tile.ring<members = ["o0", "o1"], depth = 16>

#schedule = #fa4_tile.schedule<keys = 64, rescale_slack = 8, polynomial = 16, FIELDS>

!x = tensor<?x?x1x64xbf16>
!lse = tensor<?x1x?xf32>

func.func @attention(%q: !x, %k: !x, %v: !x) -> (!x, !lse) {
  %o, %lse = fa4.attention %q, %k, %v {causal, fa4_tile.schedule = #schedule} : (!x, !x, !x) -> (!x, !lse)
  return %o, %lse : !x, !lse
}

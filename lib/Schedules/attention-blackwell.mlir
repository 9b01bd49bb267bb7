// Forward attention on Blackwell: the schedule of FlashAttention-4.
//
// Two tiles of 128 queries share each K and V tile. While one is in its
// softmax, the tensor cores run the other's PV and next QK. S and O of both
// fill tensor memory, and P overwrites its S.

#load = ["q", "q0", "q1", "k_codes", "k", "v_codes", "v"]
#store = ["store", "store0", "store1"]
#widen = ["k_scales", "v_scales", "k_wide", "v_wide"]
// Scales are fetched one tile ahead of their use.
#widen_lag = ["k_wide", "v_wide"]

#mma = #fa4_tile.role<name = "mma", warps = 1, registers = 48,
                      steps = ["pv0", "qk0", "pv1", "qk1", "qk", "pv"],
                      lagging = ["pv0", "pv1", "pv"]>
#loader = #fa4_tile.role<name = "load", warps = 1, registers = 48, steps = #load>
#storer = #fa4_tile.role<name = "store", warps = 1, registers = 48, steps = #store>
#widener = #fa4_tile.role<name = "widen", warps = 4, registers = 80, steps = #widen, lagging = #widen_lag>

#two_tiles = [
  #fa4_tile.role<name = "softmax0", warps = 4, registers = 192, steps = ["max0", "p0", "sum0", "total0", "lse0"]>,
  #fa4_tile.role<name = "softmax1", warps = 4, registers = 192, steps = ["max1", "p1", "sum1", "total1", "lse1"]>,
  #fa4_tile.role<name = "correction", warps = 4, registers = 80,
                 steps = ["rescale0", "rescale1", "normalize0", "o0", "store_direct0", "normalize1", "o1", "store_direct1"]>,
  #mma, #loader, #storer]
// Widening takes the correction warpgroup, whose rare work moves to softmax.
#two_tiles_fp4 = [
  #fa4_tile.role<name = "softmax0", warps = 4, registers = 192,
                 steps = ["max0", "p0", "sum0", "rescale0", "total0", "normalize0", "o0", "store_direct0", "lse0"]>,
  #fa4_tile.role<name = "softmax1", warps = 4, registers = 192,
                 steps = ["max1", "p1", "sum1", "rescale1", "total1", "normalize1", "o1", "store_direct1", "lse1"]>,
  #widener, #mma, #loader, #storer]

// With one tile, S is double-buffered and the next QK runs under the softmax.
#softmax = #fa4_tile.role<name = "softmax", warps = 4, registers = 224, steps = ["max", "p", "sum", "total", "lse"]>
#correction = #fa4_tile.role<name = "correction", warps = 4, registers = 112, steps = ["rescale", "normalize", "o", "store_direct"]>
#one_tile = [
  #softmax, #correction, #mma,
  #fa4_tile.role<name = "load", warps = 1, registers = 48, steps = #load, lagging = ["v"]>,
  #storer]
#one_tile_fp4 = [
  #softmax, #correction,
  #fa4_tile.role<name = "widen", warps = 4, registers = 128, steps = #widen, lagging = #widen_lag>,
  #mma, #loader, #storer]

#s = #fa4_tile.ring<members = ["qk", "p"], depth = 2, in_place = true>
#s0 = #fa4_tile.ring<members = ["qk0", "p0"], depth = 1, in_place = true>
#s1 = #fa4_tile.ring<members = ["qk1", "p1"], depth = 1, in_place = true>
#o_over_q = #fa4_tile.ring<members = ["q", "o"], depth = 1, in_place = true>
#o_over_q0 = #fa4_tile.ring<members = ["q0", "o0"], depth = 1, in_place = true>
#o_over_q1 = #fa4_tile.ring<members = ["q1", "o1"], depth = 1, in_place = true>
#kv = ["k", "k_wide", "v", "v_wide"]
#kv3 = #fa4_tile.ring<members = #kv, depth = 3>
#kv6 = #fa4_tile.ring<members = #kv, depth = 6>
#k2 = #fa4_tile.ring<members = ["k"], depth = 2>
#k_codes = #fa4_tile.ring<members = ["k_codes"], depth = 2>
#v_codes = #fa4_tile.ring<members = ["v_codes"], depth = 2>

// Later rules amend earlier ones.
module attributes {fa4_tile.rules = [
  #fa4_tile.rule<set = <rows = 128, keys = 128, parts = 1, rescale_slack = 8, roles = #one_tile, rings = [#s, #o_over_q]>>,
  #fa4_tile.rule<fp4 = true, set = <roles = #one_tile_fp4>>,

  #fa4_tile.rule<fp4 = false, dim = 192, dim_v = 192, set = <rings = [#s, #k2, #o_over_q]>>,
  #fa4_tile.rule<fp4 = false, dim = 192, dim_v = 128,
                 set = <rows = 256, parts = 2, roles = #two_tiles, rings = [#s0, #s1, #k2, #o_over_q0, #o_over_q1]>>,
  #fa4_tile.rule<fp4 = false, dim = 128, dim_v = 128, set = <rings = [#s0, #s1, #kv3]>>,
  #fa4_tile.rule<fp4 = false, dim = 64, dim_v = 64, set = <rings = [#s0, #s1, #kv6]>>,

  #fa4_tile.rule<fp4 = true, dim = 128, dim_v = 128,
                 set = <rows = 256, parts = 2, roles = #two_tiles_fp4,
                        rings = [#s0, #s1, #kv3, #k_codes, #v_codes, #o_over_q0, #o_over_q1]>>,

  // Causal work items differ in length, so the hardware hands them out.
  #fa4_tile.rule<causal = false, set = <persistent = true, polynomial = 24>>,
  #fa4_tile.rule<causal = true, set = <polynomial = 16>>,
  // Its MUFU is twice as fast.
  #fa4_tile.rule<chip = "sm_103a", set = <polynomial = 0>>
]} {}

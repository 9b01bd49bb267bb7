// Forward attention on Hopper: the schedule of FlashAttention-3.
//
// Each warpgroup of the compute role owns 64 queries. It issues QK for one key
// tile and PV for the tile before, then does the softmax while PV runs.
// Warpgroups take turns to issue, so one's softmax also hides under another's
// products. An FP8 PV is summed outside the MMA, so its rescale lags with it.

#compute = ["qk", "pv", "add_term", "max", "sum", "rescale", "p",
            "total", "normalize", "o", "store_direct", "query_term", "lse"]
#load = ["q", "k_codes", "k", "v_codes", "v"]
#widen = ["q_scales", "q_codes", "q_wide", "key_term", "k_scales", "v_scales", "k_wide", "v_wide", "v_turned"]
// Scales are fetched one tile ahead of their use.
#widen_lag = ["key_term", "k_wide", "v_wide", "v_turned"]

#two_groups = [
  #fa4_tile.role<name = "compute", warps = 8, registers = 240, steps = #compute, lagging = ["pv"], ping_pong = true>,
  #fa4_tile.role<name = "load", warps = 1, registers = 24, steps = #load, lagging = ["v"]>,
  #fa4_tile.role<name = "store", warps = 1, registers = 24, steps = ["store"]>,
  #fa4_tile.role<name = "fetch", warps = 2, registers = 24, steps = ["key_term"]>]
#three_groups = [
  #fa4_tile.role<name = "compute", warps = 12, registers = 160, steps = #compute, lagging = ["pv"], ping_pong = true>,
  #fa4_tile.role<name = "load", warps = 1, registers = 32, steps = #load, lagging = ["v"]>,
  #fa4_tile.role<name = "store", warps = 1, registers = 32, steps = ["store"]>,
  #fa4_tile.role<name = "fetch", warps = 2, registers = 32, steps = ["key_term"]>]

// FP8 PV needs V transposed.
#fp8_compute = #fa4_tile.role<name = "compute", warps = 8, registers = 232,
                              steps = ["qk", "pv", "add_term", "partial_max", "rescale", "max", "sum", "p",
                                       "total", "normalize", "o", "store_direct", "query_term", "lse"],
                              lagging = ["pv", "rescale"], ping_pong = true>
#fp8_load = #fa4_tile.role<name = "load", warps = 1, registers = 40, steps = #load>
#fp8_store = #fa4_tile.role<name = "store", warps = 1, registers = 40, steps = ["store"]>
#turning = [
  #fp8_compute, #fp8_load, #fp8_store,
  #fa4_tile.role<name = "turn", warps = 2, registers = 40, steps = ["v_turned"]>]
#turning_and_fetching = [
  #fp8_compute, #fp8_load, #fp8_store,
  #fa4_tile.role<name = "turn", warps = 1, registers = 40, steps = ["v_turned"], computes = true>,
  #fa4_tile.role<name = "fetch", warps = 1, registers = 40, steps = ["key_term"], computes = true>]

#overlapping = #fa4_tile.role<name = "compute", warps = 8, registers = 208, steps = #compute, lagging = ["pv"], ping_pong = true>
// Too few registers to hold S beside both accumulators of an FP8 PV.
#in_order = #fa4_tile.role<name = "compute", warps = 8, registers = 208,
                           steps = ["qk", "add_term", "partial_max", "max", "sum", "p", "pv", "rescale",
                                    "total", "normalize", "o", "store_direct", "query_term", "lse"]>
#widen4 = #fa4_tile.role<name = "widen", warps = 4, registers = 72, steps = #widen, lagging = #widen_lag>
#load4 = #fa4_tile.role<name = "load", warps = 1, registers = 24, steps = #load>
#store4 = #fa4_tile.role<name = "store", warps = 1, registers = 24, steps = ["store"]>
// A wide O leaves no registers for a fourth warpgroup.
#widen2 = #fa4_tile.role<name = "widen", warps = 2, registers = 88, steps = #widen, lagging = #widen_lag>
#load2 = #fa4_tile.role<name = "load", warps = 1, registers = 88, steps = #load>
#store2 = #fa4_tile.role<name = "store", warps = 1, registers = 88, steps = ["store"]>

#k = #fa4_tile.ring<members = ["k", "k_wide"], depth = 2>
#v = #fa4_tile.ring<members = ["v", "v_wide"], depth = 2>
#v_turned = #fa4_tile.ring<members = ["v_turned"], depth = 2>
#terms = #fa4_tile.ring<members = ["key_term"], depth = 2>
#k_codes = #fa4_tile.ring<members = ["k_codes"], depth = 2>
#v_codes = #fa4_tile.ring<members = ["v_codes"], depth = 2>
#o_over_q = #fa4_tile.ring<members = ["q", "q_wide", "o"], depth = 1, in_place = true>

// Later rules amend earlier ones.
module attributes {fa4_tile.rules = [
  #fa4_tile.rule<set = <rows = 128, keys = 80, rescale_slack = 8, roles = #two_groups, rings = [#k, #v, #terms, #o_over_q]>>,
  #fa4_tile.rule<dim = 192, dim_v = 192, set = <keys = 96>>,
  #fa4_tile.rule<dim = 192, dim_v = 128, set = <keys = 128>>,
  #fa4_tile.rule<dim = 128, dim_v = 128, set = <rings = [#k, #v, #terms]>>,
  #fa4_tile.rule<dim = 64, dim_v = 64, widens = false, fp8_pv = false, key_term = false, set = <rows = 192, roles = #three_groups>>,
  #fa4_tile.rule<fp8_pv = true, set = <keys = 128, roles = #turning, rings = [#k, #v, #v_turned, #terms]>>,
  #fa4_tile.rule<fp8_pv = true, key_term = true, set = <roles = #turning_and_fetching>>,

  #fa4_tile.rule<widens = true, set = <keys = 64, roles = [#overlapping, #widen2, #load2, #store2],
                                       rings = [#k, #v, #v_turned, #terms, #k_codes, #v_codes, #o_over_q]>>,
  #fa4_tile.rule<widens = true, fp8_pv = true, set = <roles = [#in_order, #widen2, #load2, #store2]>>,
  #fa4_tile.rule<widens_fp8 = true, set = <rings = [#k, #v, #v_turned, #terms, #o_over_q]>>,
  #fa4_tile.rule<widens = true, dim = 128, dim_v = 128,
                 set = <keys = 128, roles = [#overlapping, #widen4, #load4, #store4],
                        rings = [#k, #v, #v_turned, #terms, #k_codes, #v_codes, #o_over_q]>>,
  #fa4_tile.rule<widens = true, fp8_pv = true, dim = 128, set = <roles = [#in_order, #widen4, #load4, #store4]>>,

  // Causal work items differ in length, so the hardware hands them out.
  #fa4_tile.rule<causal = false, set = <persistent = true>>
]} {}

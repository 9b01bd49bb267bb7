// Forward attention on Hopper: the schedule of FlashAttention-3.
//
// Each warpgroup of the compute role owns 64 queries. It issues QK for one key
// tile and PV for the tile before, then does the softmax while PV runs.
// Warpgroups take turns to issue, so one's softmax also hides under another's
// products.

#compute = ["qk", "pv", "max", "sum", "rescale", "p",
            "total", "normalize", "o", "store_direct", "lse"]
#load = ["q", "k_codes", "k", "v_codes", "v"]
#widen = ["k_scales", "v_scales", "k_wide", "v_wide"]
// Scales are fetched one tile ahead of their use.
#widen_lag = ["k_wide", "v_wide"]

#two_groups = [
  #fa4_tile.role<name = "compute", warps = 8, registers = 240, steps = #compute, lagging = ["pv"], ping_pong = true>,
  #fa4_tile.role<name = "load", warps = 1, registers = 24, steps = #load, lagging = ["v"]>,
  #fa4_tile.role<name = "store", warps = 1, registers = 24, steps = ["store"]>]
#three_groups = [
  #fa4_tile.role<name = "compute", warps = 12, registers = 160, steps = #compute, lagging = ["pv"], ping_pong = true>,
  #fa4_tile.role<name = "load", warps = 1, registers = 32, steps = #load, lagging = ["v"]>,
  #fa4_tile.role<name = "store", warps = 1, registers = 32, steps = ["store"]>]
#widening_group = [
  #fa4_tile.role<name = "compute", warps = 8, registers = 208, steps = #compute, lagging = ["pv"], ping_pong = true>,
  #fa4_tile.role<name = "widen", warps = 4, registers = 72, steps = #widen, lagging = #widen_lag>,
  #fa4_tile.role<name = "load", warps = 1, registers = 24, steps = #load>,
  #fa4_tile.role<name = "store", warps = 1, registers = 24, steps = ["store"]>]
// A wide O leaves no registers for a fourth warpgroup.
#widening_pair = [
  #fa4_tile.role<name = "compute", warps = 8, registers = 208, steps = #compute, lagging = ["pv"], ping_pong = true>,
  #fa4_tile.role<name = "widen", warps = 2, registers = 88, steps = #widen, lagging = #widen_lag>,
  #fa4_tile.role<name = "load", warps = 1, registers = 88, steps = #load>,
  #fa4_tile.role<name = "store", warps = 1, registers = 88, steps = ["store"]>]

#k = #fa4_tile.ring<members = ["k", "k_wide"], depth = 2>
#v = #fa4_tile.ring<members = ["v", "v_wide"], depth = 2>
#k_codes = #fa4_tile.ring<members = ["k_codes"], depth = 2>
#v_codes = #fa4_tile.ring<members = ["v_codes"], depth = 2>
#o_over_q = #fa4_tile.ring<members = ["q", "o"], depth = 1, in_place = true>

// Later rules amend earlier ones.
module attributes {fa4_tile.rules = [
  #fa4_tile.rule<set = <rows = 128, keys = 80, rescale_slack = 8, roles = #two_groups, rings = [#k, #v, #o_over_q]>>,
  #fa4_tile.rule<dim = 192, dim_v = 192, set = <keys = 96>>,
  #fa4_tile.rule<dim = 192, dim_v = 128, set = <keys = 128>>,
  #fa4_tile.rule<dim = 128, dim_v = 128, set = <rings = [#k, #v]>>,
  #fa4_tile.rule<dim = 64, dim_v = 64, fp4 = false, set = <rows = 192, roles = #three_groups>>,

  #fa4_tile.rule<fp4 = true, set = <keys = 64, roles = #widening_pair, rings = [#k, #v, #k_codes, #v_codes, #o_over_q]>>,
  #fa4_tile.rule<fp4 = true, dim = 128, dim_v = 128, set = <keys = 128, roles = #widening_group>>,

  // Causal work items differ in length, so the hardware hands them out.
  #fa4_tile.rule<causal = false, set = <persistent = true>>
]} {}

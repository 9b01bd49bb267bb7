// Attention of a few queries, on every chip.
//
// Each warp has its own share of the keys, and loads K and V straight into the
// registers that its MMAs read. Once QK has used one tile, the next is requested
// and arrives under the softmax and PV. K and V go together, since ptxas makes
// one wait of all the loads that a loop carries.

#steps = ["q_global", "q", "q_codes", "q_scales", "q_wide",
          "k_wide", "qk", "k", "k_codes", "k_scales", "v", "v_codes", "v_scales",
          "max", "sum", "p", "rescale", "v_wide", "pv",
          "total", "normalize", "store_direct", "lse", "store_total"]
#lagging = ["k_wide", "qk", "max", "sum", "p", "rescale", "v_wide", "pv"]

// By how many warps an SM then holds.
#twelve = [#fa4_tile.role<name = "decode", warps = 1, registers = 168, steps = #steps, lagging = #lagging, computes = true>]
#eight = [#fa4_tile.role<name = "decode", warps = 1, registers = 248, steps = #steps, lagging = #lagging, computes = true>]
// Wide rows leave no registers for loads to wait in.
#in_order = [#fa4_tile.role<name = "decode", warps = 1, registers = 248, computes = true,
                            steps = ["q_global", "q", "q_codes", "q_scales", "q_wide",
                                     "k", "k_codes", "k_scales", "k_wide", "qk",
                                     "v", "v_codes", "v_scales", "max", "sum", "p", "rescale", "v_wide", "pv",
                                     "total", "normalize", "store_direct", "lse", "store_total"]>]

// Later rules amend earlier ones.
module attributes {fa4_tile.rules = [
  #fa4_tile.rule<set = <rows = 8, keys = 16, rescale_slack = 8, roles = #in_order>>,
  #fa4_tile.rule<widens_fp8 = false, key_bytes = 640, set = <roles = #eight>>,
  #fa4_tile.rule<dim = 128, dim_v = 128, set = <rows = 16, roles = #eight>>,
  #fa4_tile.rule<dim = 128, dim_v = 128, widens_fp8 = false, key_bytes = 256, set = <keys = 32>>,
  #fa4_tile.rule<dim = 128, dim_v = 128, rows = 8, set = <rows = 8>>,
  #fa4_tile.rule<dim = 128, dim_v = 128, rows = 8, key_bytes = 256, widens_mx = false, set = <keys = 32>>,
  // FP4 is bound by its instructions, which a third warp helps to issue.
  #fa4_tile.rule<dim = 128, dim_v = 128, rows = 8, key_bytes = 144, widens_fp8 = false, widens_mx = false, set = <roles = #twelve>>,
  // Rows of 96 channels are loaded in short runs, each with its own registers.
  #fa4_tile.rule<dim = 96, dim_v = 96, set = <keys = 16>>,
  #fa4_tile.rule<dim = 64, dim_v = 64, set = <keys = 32>>
]} {}

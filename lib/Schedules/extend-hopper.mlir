// Attention of up to 64 rows over a 16-bit cache, on Hopper.
//
// Such work is bound by memory, so one warpgroup is enough. One warp cannot issue
// the copies of all the pages in time, so K and V each have their own. At dim 128,
// deeper rings measure slower.
//
// Each entry takes as many keys at a time as the forward table's does, so that both
// kernels give a row the same bits.

#roles = [
  #fa4_tile.role<name = "compute", warps = 4, registers = 248, mma = wgmma, lagging = ["pv"],
                 steps = ["qk", "pv", "max", "sum", "rescale", "p", "total", "scale_part", "store_part", "store_max",
                          "store_total", "normalize", "o", "store_direct", "query_term", "lse"]>,
  #fa4_tile.role<name = "load", warps = 1, registers = 248, copy = tma, steps = ["q", "k"]>,
  #fa4_tile.role<name = "load_v", warps = 1, registers = 248, copy = tma, steps = ["v"]>,
  #fa4_tile.role<name = "store", warps = 1, registers = 248, copy = tma, steps = ["store"]>]

#two = [#fa4_tile.ring<members = ["k"], depth = 2>, #fa4_tile.ring<members = ["v"], depth = 2>]
#four = [#fa4_tile.ring<members = ["k"], depth = 4>, #fa4_tile.ring<members = ["v"], depth = 4>]

module attributes {
  fa4_tile.common = #fa4_tile.schedule<rows = 64, persistent = true, dynamic = true, rescale_slack = 8>,
  fa4_tile.entries = [
  #fa4_tile.entry<dim = 64, dim_v = 64, schedule = <name = "general_64",
      keys = 128, overlap_items = true, roles = #roles, rings = #four>>,
  #fa4_tile.entry<dim = 128, dim_v = 128, schedule = <name = "general_128",
      keys = 128, overlap_items = true, roles = #roles, rings = #two>>,
  #fa4_tile.entry<dim = 192, dim_v = 128, schedule = <name = "general_192_128", keys = 128, roles = #roles, rings = #two>>,
  #fa4_tile.entry<dim = 192, dim_v = 192, schedule = <name = "general_192", keys = 96, roles = #roles, rings = #two>>,
  #fa4_tile.entry<schedule = <name = "general", keys = 80, roles = #roles, rings = #two>>
]} {}

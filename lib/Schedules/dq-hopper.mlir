// dQ in a kernel of its own, on Hopper. Each warpgroup owns 64 queries.

#roles = [
  #fa4_tile.role<name = "compute", warps = 8, registers = 232, mma = wgmma,
                 steps = ["center", "lse", "delta", "qk", "dp", "ds", "dq", "dq_scaled", "dq_out"]>,
  #fa4_tile.role<name = "load", warps = 1, registers = 40, copy = tma, steps = ["q", "do", "k", "v"]>,
  #fa4_tile.role<name = "store", warps = 1, registers = 40, copy = tma, steps = ["store_dq"]>]
// With Q and dO in registers, S and dP read half as much, and dS is computed under the last tile's dQ.
#plain = [
  #fa4_tile.role<name = "compute", warps = 8, registers = 240, mma = wgmma, holds = ["q", "do"], lagging = ["dq"],
                 steps = ["center", "lse", "delta", "qk", "dp", "dq", "ds", "dq_scaled", "dq_out"]>,
  #fa4_tile.role<name = "load", warps = 1, registers = 24, copy = tma, steps = ["q", "do", "k", "v"]>,
  #fa4_tile.role<name = "store", warps = 1, registers = 24, copy = tma, steps = ["store_dq"]>]
// Narrow products are short, so one warpgroup's run under the other's dS.
#narrow = [
  #fa4_tile.role<name = "compute", warps = 8, registers = 240, mma = wgmma, lagging = ["dq"], ping_pong = true,
                 steps = ["center", "lse", "delta", "qk", "dp", "dq", "ds", "dq_scaled", "dq_out"]>,
  #fa4_tile.role<name = "load", warps = 1, registers = 24, copy = tma, steps = ["q", "do", "k", "v"]>,
  #fa4_tile.role<name = "store", warps = 1, registers = 24, copy = tma, steps = ["store_dq"]>]
#rings = [
  #fa4_tile.ring<members = ["k"], depth = 3>,
  #fa4_tile.ring<members = ["v"], depth = 3>]
// Q and dO take more than half of shared memory. V is needed for less long than K.
#wide_rings = [
  #fa4_tile.ring<members = ["q", "dq_out"], depth = 1, in_place = true>,
  #fa4_tile.ring<members = ["k"], depth = 2>]

module attributes {
  fa4_tile.entries = [
  #fa4_tile.entry<amended = false, ragged = false, dim = 64, dim_v = 64, schedule = <name = "narrow",
      rows = 128, keys = 128, persistent = false, roles = #narrow, rings = #rings>>,
  #fa4_tile.entry<plain = true, planned = true, amended = false, dim = 128, dim_v = 128, schedule = <name = "plain",
      rows = 128, keys = 64, persistent = false, roles = #plain, rings = #rings>>,
  #fa4_tile.entry<dim = 128, dim_v = 128, schedule = <name = "general",
      rows = 128, keys = 64, persistent = false, roles = #roles, rings = #rings>>,
  #fa4_tile.entry<schedule = <name = "wide",
      rows = 128, keys = 64, persistent = false, roles = #roles, rings = #wide_rings>>
]} {}

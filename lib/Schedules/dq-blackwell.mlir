// dQ in a kernel of its own, on Blackwell. A thread owns a query, and the next S
// and dP are issued ahead of this tile's dQ.

#roles = [
  #fa4_tile.role<name = "compute", warps = 4, registers = 240,
                 steps = ["center", "lse", "delta", "ds", "dq_scaled", "dq_out"]>,
  #fa4_tile.role<name = "mma", warps = 1, registers = 56, mma = tcgen05, steps = ["qk", "dp", "dq"], lagging = ["dq"]>,
  #fa4_tile.role<name = "load", warps = 1, registers = 56, copy = tma, steps = ["q", "do", "k", "v"]>,
  #fa4_tile.role<name = "store", warps = 1, registers = 56, copy = tma, steps = ["store_dq"]>]
#rings = [
  #fa4_tile.ring<members = ["k"], depth = 3>,
  #fa4_tile.ring<members = ["v"], depth = 3>]
// Q and dO take more than half of shared memory. V is needed for less long than K.
#wide_rings = [
  #fa4_tile.ring<members = ["q", "dq_out"], depth = 1, in_place = true>,
  #fa4_tile.ring<members = ["k"], depth = 2>]

module attributes {
  fa4_tile.entries = [
  #fa4_tile.entry<dim = 128, dim_v = 128, schedule = <name = "general",
      rows = 128, keys = 64, persistent = false, roles = #roles, rings = #rings>>,
  #fa4_tile.entry<schedule = <name = "wide",
      rows = 128, keys = 64, persistent = false, roles = #roles, rings = #wide_rings>>
]} {}

// dK and dV on Blackwell, with dQ unless another kernel has that.
//
// A thread owns a key; `keys` counts the queries of a tile. With 64 of them, S,
// P, dP, dS, dQ, dK and dV all have their own columns of tensor memory. The next
// S and dP are issued ahead of this tile's other products.

#ends = ["store_dv_part", "dv_out", "dk_scaled", "store_dk_part", "dk_out"]
#roles = [
  #fa4_tile.role<name = "compute", warps = 4, registers = 240,
                 steps = ["add_center", "add_lse", "p", "add_delta", "ds", #ends]>,
  #fa4_tile.role<name = "drain", warps = 4, registers = 96, steps = ["dq_scaled"]>,
  #fa4_tile.role<name = "mma", warps = 1, registers = 56, mma = tcgen05,
                 steps = ["qk", "dv", "dp", "dk", "dq"], lagging = ["dv", "dk", "dq"]>,
  #fa4_tile.role<name = "load", warps = 1, registers = 56, copy = tma, steps = ["k", "v", "q", "do"]>,
  #fa4_tile.role<name = "store", warps = 1, registers = 56, copy = tma, steps = ["add_dq", "store_dv", "store_dk"]>,
  #fa4_tile.role<name = "fetch", warps = 1, registers = 56, copy = direct, steps = ["center", "lse", "delta"]>]
#rings = [
  #fa4_tile.ring<members = ["k", "dk_out"], depth = 1, in_place = true>,
  #fa4_tile.ring<members = ["v", "dv_out"], depth = 1, in_place = true>,
  #fa4_tile.ring<members = ["q"], depth = 3>,
  #fa4_tile.ring<members = ["do"], depth = 3>,
  #fa4_tile.ring<members = ["center"], depth = 2>,
  #fa4_tile.ring<members = ["lse"], depth = 2>,
  #fa4_tile.ring<members = ["delta"], depth = 2>]

// Wider sums leave no columns for dQ, and then none for dV, which has a kernel of its own.
#compute = #fa4_tile.role<name = "compute", warps = 4, registers = 240,
                          steps = ["add_center", "add_lse", "p", "add_delta", "ds", #ends]>
#load = #fa4_tile.role<name = "load", warps = 1, registers = 56, copy = tma, steps = ["k", "v", "q", "do"]>
#store = #fa4_tile.role<name = "store", warps = 1, registers = 56, copy = tma, steps = ["store_dv", "store_dk"]>
#fetch = #fa4_tile.role<name = "fetch", warps = 1, registers = 56, copy = direct, steps = ["center", "lse", "delta"]>
#both = #fa4_tile.role<name = "mma", warps = 1, registers = 56, mma = tcgen05,
                       steps = ["qk", "dv", "dp", "dk"], lagging = ["dv", "dk"]>
#dk_alone = #fa4_tile.role<name = "mma", warps = 1, registers = 56, mma = tcgen05,
                           steps = ["qk", "dk", "dp"], lagging = ["dk"]>
#wide_rings = [
  #fa4_tile.ring<members = ["k", "dk_out"], depth = 1, in_place = true>,
  #fa4_tile.ring<members = ["q"], depth = 2>,
  #fa4_tile.ring<members = ["center"], depth = 2>,
  #fa4_tile.ring<members = ["lse"], depth = 2>,
  #fa4_tile.ring<members = ["delta"], depth = 2>]

module attributes {
  fa4_tile.entries = [
  #fa4_tile.entry<dim = 128, dim_v = 128, schedule = <name = "general",
      rows = 128, keys = 64, persistent = false, roles = #roles, rings = #rings>>,
  #fa4_tile.entry<dim = 192, dim_v = 128, schedule = <name = "without_dq",
      rows = 128, keys = 64, persistent = false, roles = [#compute, #both, #load, #store, #fetch], rings = #rings>>,
  #fa4_tile.entry<schedule = <name = "dk_alone",
      rows = 128, keys = 64, persistent = false, roles = [#compute, #dk_alone, #load, #store, #fetch], rings = #wide_rings>>
]} {}

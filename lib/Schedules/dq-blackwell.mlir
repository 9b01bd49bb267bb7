// dQ in a kernel of its own, on Blackwell. A thread owns a query, and the next S
// and dP are issued ahead of this tile's dQ.

#compute = #fa4_tile.role<name = "compute", warps = 4, registers = 240,
                          steps = ["center", "lse", "delta", "ds", "dq_scaled", "dq_out"]>
#mma = #fa4_tile.role<name = "mma", warps = 1, registers = 56, mma = tcgen05, steps = ["qk", "dp", "dq"], lagging = ["dq"]>
#store = #fa4_tile.role<name = "store", warps = 1, registers = 56, copy = tma, steps = ["store_dq"]>
#roles = [#compute, #mma, #fa4_tile.role<name = "load", warps = 1, registers = 56, copy = tma, steps = ["q", "do", "k", "v"]>, #store]
#k = #fa4_tile.ring<members = ["k"], depth = 3>
#v = #fa4_tile.ring<members = ["v"], depth = 3>
#q = #fa4_tile.ring<members = ["q", "dq_out"], depth = 1, in_place = true>
// Q and dO take more than half of shared memory. V is needed for less long than K.
#wide_rings = [#q, #fa4_tile.ring<members = ["k"], depth = 2>]
// Each CTA of a pair holds half of each tile of K and V, so more of them fit.
#pair = [#compute, #mma, #store,
         #fa4_tile.role<name = "load", warps = 1, registers = 56, copy = tma, steps = ["q", "do", "k", "v", "k_again"]>]
#pair_rings = [#q, #k, #v, #fa4_tile.ring<members = ["k_again"], depth = 3>]
#wide_pair_rings = [
  #q,
  #fa4_tile.ring<members = ["k"], depth = 2>,
  #fa4_tile.ring<members = ["v"], depth = 2>,
  #fa4_tile.ring<members = ["k_again"], depth = 2>]

module attributes {
  fa4_tile.entries = [
  #fa4_tile.entry<dim = 128, dim_v = 128, schedule = <name = "general",
      rows = 128, keys = 64, persistent = false, roles = #roles, rings = [#k, #v]>>,
  #fa4_tile.entry<amended = false, ragged = false, dim = 192, dim_v = 128, schedule = <name = "pair_192",
      rows = 128, keys = 64, persistent = false, cluster = 2, roles = #pair, rings = #pair_rings>>,
  #fa4_tile.entry<dim = 192, dim_v = 128, schedule = <name = "general_192",
      rows = 128, keys = 64, persistent = false, roles = #roles, rings = [#q, #k, #v]>>,
  #fa4_tile.entry<amended = false, ragged = false, schedule = <name = "wide_pair",
      rows = 128, keys = 64, persistent = false, cluster = 2, roles = #pair, rings = #wide_pair_rings>>,
  #fa4_tile.entry<schedule = <name = "wide",
      rows = 128, keys = 64, persistent = false, roles = #roles, rings = #wide_rings>>
]} {}

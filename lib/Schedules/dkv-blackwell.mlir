// dK and dV on Blackwell, with dQ unless another kernel has that.
//
// A thread owns a key; `keys` counts the queries of a tile. Shared memory sets the
// pace, since an MMA reads both factors from it unless the left one is in tensor memory.

#scores = ["add_center", "add_lse", "p", "add_delta", "ds"]
#ends = ["store_dv_part", "dv_out", "dk_scaled", "store_dk_part", "dk_out"]
#compute = #fa4_tile.role<name = "compute", warps = 4, registers = 240, steps = [#scores, #ends]>
#load = #fa4_tile.role<name = "load", warps = 1, registers = 56, copy = tma, steps = ["k", "v", "q", "do"]>
#store = #fa4_tile.role<name = "store", warps = 1, registers = 56, copy = tma, steps = ["add_dq", "store_dv", "store_dk"]>
#fetch = #fa4_tile.role<name = "fetch", warps = 1, registers = 56, copy = direct, steps = ["center", "lse", "delta"]>
#k = #fa4_tile.ring<members = ["k", "dk_out"], depth = 1, in_place = true>
#v = #fa4_tile.ring<members = ["v", "dv_out"], depth = 1, in_place = true>
#centers = #fa4_tile.ring<members = ["center"], depth = 2>
#lses = #fa4_tile.ring<members = ["lse"], depth = 2>
#deltas = #fa4_tile.ring<members = ["delta"], depth = 2>
#q2 = #fa4_tile.ring<members = ["q"], depth = 2>
#q3 = #fa4_tile.ring<members = ["q"], depth = 3>
#do2 = #fa4_tile.ring<members = ["do"], depth = 2>
#do3 = #fa4_tile.ring<members = ["do"], depth = 3>
#dq = #fa4_tile.ring<members = ["dq_scaled"], depth = 2>

// S, P, dP, dQ, dK and dV all have their own columns of tensor memory. The next S and
// dP are issued ahead of this tile's other products.
#mma = #fa4_tile.role<name = "mma", warps = 1, registers = 56, mma = tcgen05,
                      steps = ["qk", "dv", "dp", "dk", "dq"], lagging = ["dv", "dk", "dq"]>
#roles = [#compute, #fa4_tile.role<name = "drain", warps = 4, registers = 96, steps = ["dq_scaled"]>, #mma, #load, #store, #fetch]
#rings = [#k, #v, #q3, #do3, #centers, #lses, #deltas]
// Narrow sums leave room for twice as many queries, which two warpgroups share.
#roles_64 = [
  #fa4_tile.role<name = "compute", warps = 8, column_warps = 2, registers = 184, steps = [#scores, #ends]>,
  #fa4_tile.role<name = "drain", warps = 4, registers = 88, steps = ["dq_scaled"]>, #mma, #load, #store, #fetch]
#rings_64 = [#k, #v, #q3, #do2, #dq, #centers, #lses, #deltas]
// K and V move to tensor memory. To make room P overwrites S, and dQ or else dS overwrites dP.
// dK runs while dQ is drained.
#relayed = [
  #fa4_tile.role<name = "compute", warps = 8, column_warps = 2, registers = 160, holds = ["delta"], steps = [#scores, #ends]>,
  #fa4_tile.role<name = "drain", warps = 4, registers = 136, steps = ["k_relay", "v_relay", "dq_scaled"]>,
  #fa4_tile.role<name = "mma", warps = 1, registers = 56, mma = tcgen05,
                 steps = ["qk", "dq", "dk", "dp", "dv"], lagging = ["dq", "dk"]>,
  #load, #store, #fetch]
#relayed_rings = [
  #k, #v, #q3, #do2, #dq, #centers, #lses, #deltas,
  #fa4_tile.ring<members = ["qk", "p"], depth = 1, in_place = true>,
  #fa4_tile.ring<members = ["dp", "ds", "dq"], depth = 1, in_place = true>]

// Wider sums leave no columns for dQ, and then none for dV, which has a kernel of its own.
#both = #fa4_tile.role<name = "mma", warps = 1, registers = 56, mma = tcgen05,
                       steps = ["qk", "dv", "dp", "dk"], lagging = ["dv", "dk"]>
#dk_alone = #fa4_tile.role<name = "mma", warps = 1, registers = 56, mma = tcgen05,
                           steps = ["qk", "dk", "dp"], lagging = ["dk"]>
// Without dQ, which sums over one CTA's keys, a pair of CTAs can share every right factor.
#shared = #fa4_tile.role<name = "compute", warps = 8, column_warps = 2, registers = 216, steps = [#scores, #ends]>
#pair_both = [
  #shared, #both, #store, #fetch,
  #fa4_tile.role<name = "load", warps = 1, registers = 56, copy = tma, steps = ["k", "v", "q", "do", "do_again", "q_again"]>]
#pair_both_rings = [#k, #v, #q3, #do3, #centers, #lses, #deltas,
                    #fa4_tile.ring<members = ["q_again"], depth = 3>, #fa4_tile.ring<members = ["do_again"], depth = 3>]
#pair_dk = [
  #shared, #store, #fetch,
  #fa4_tile.role<name = "mma", warps = 1, registers = 56, mma = tcgen05, steps = ["qk", "dp", "dk"], lagging = ["dk"]>,
  #fa4_tile.role<name = "load", warps = 1, registers = 56, copy = tma, steps = ["k", "v", "q", "do", "q_again"]>]
#pair_dk_rings = [#k, #q2, #do2, #centers, #lses, #deltas, #fa4_tile.ring<members = ["q_again"], depth = 2>]

module attributes {
  fa4_tile.entries = [
  #fa4_tile.entry<amended = false, dim = 64, dim_v = 64, schedule = <name = "narrow",
      rows = 128, keys = 128, persistent = false, roles = #roles_64, rings = #rings_64>>,
  #fa4_tile.entry<amended = false, dim = 128, dim_v = 128, schedule = <name = "relayed",
      rows = 128, keys = 64, persistent = false, roles = #relayed, rings = #relayed_rings>>,
  #fa4_tile.entry<dim = 128, dim_v = 128, schedule = <name = "general",
      rows = 128, keys = 64, persistent = false, roles = #roles, rings = #rings>>,
  #fa4_tile.entry<amended = false, ragged = false, dim = 192, dim_v = 128, schedule = <name = "pair_without_dq",
      rows = 128, keys = 64, persistent = false, cluster = 2, roles = #pair_both, rings = #pair_both_rings>>,
  #fa4_tile.entry<dim = 192, dim_v = 128, schedule = <name = "without_dq",
      rows = 128, keys = 64, persistent = false, roles = [#compute, #both, #load, #store, #fetch], rings = #rings>>,
  #fa4_tile.entry<amended = false, ragged = false, schedule = <name = "pair_dk_alone",
      rows = 128, keys = 64, persistent = false, cluster = 2, roles = #pair_dk, rings = #pair_dk_rings>>,
  #fa4_tile.entry<schedule = <name = "dk_alone",
      rows = 128, keys = 64, persistent = false, roles = [#compute, #dk_alone, #load, #store, #fetch],
      rings = [#k, #q2, #centers, #lses, #deltas]>>
]} {}

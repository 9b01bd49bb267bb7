// dQ in a kernel of its own, on Hopper. Each warpgroup owns 64 queries.

#roles = [
  #fa4_tile.role<name = "compute", warps = 8, registers = 232, mma = wgmma,
                 steps = ["center", "lse", "delta", "qk", "dp", "dbias", "ds", "dq", "dq_scaled", "dq_out"]>,
  #fa4_tile.role<name = "load", warps = 1, registers = 40, copy = tma, steps = ["q", "do", "k", "v"]>,
  #fa4_tile.role<name = "store", warps = 1, registers = 40, copy = tma, steps = ["store_dq"]>]
#rings = [
  #fa4_tile.ring<members = ["k"], depth = 3>,
  #fa4_tile.ring<members = ["v"], depth = 3>]

module attributes {
  fa4_tile.entries = [
  #fa4_tile.entry<schedule = <name = "general",
      rows = 128, keys = 64, persistent = false, roles = #roles, rings = #rings>>
]} {}

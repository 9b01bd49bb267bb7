// dQ of wide heads, on every chip. With `key_indices`, this kernel also adds to dK and dV.

#scores = #fa4_tile.role<name = "scores", warps = 4, column_warps = 2, registers = 80, mma = mma_sync, copy = direct,
                         steps = ["center", "lse", "delta", "qk", "dp", "p", "ds"]>
#roles = [
  #scores,
  #fa4_tile.role<name = "sums", warps = 8, column_warps = 4, registers = 192, mma = mma_sync, steps = ["dq", "dq_scaled", "dq_out"]>,
  #fa4_tile.role<name = "load", warps = 1, registers = 48, copy = tma, steps = ["q", "do", "k", "v"]>,
  #fa4_tile.role<name = "store", warps = 1, registers = 48, copy = tma, steps = ["store_dq"]>]
#chosen = [
  #scores,
  #fa4_tile.role<name = "sums", warps = 8, column_warps = 4, registers = 192, mma = mma_sync, copy = direct,
                 steps = ["dq", "dk", "add_dk", "dv", "add_dv", "dq_scaled", "dq_out", "store_dq"]>,
  #fa4_tile.role<name = "load", warps = 4, column_warps = 4, registers = 48, copy = cp_async, steps = ["q", "do", "list", "k", "v"]>]
#rings = [
  #fa4_tile.ring<members = ["q", "dq_out"], depth = 1, in_place = true>,
  #fa4_tile.ring<members = ["k"], depth = 2>,
  #fa4_tile.ring<members = ["v"], depth = 2>,
  #fa4_tile.ring<members = ["ds"], depth = 2>]

module attributes {
  fa4_tile.common = #fa4_tile.schedule<rows = 32, keys = 32, persistent = false>,
  fa4_tile.entries = [
  #fa4_tile.entry<gathers = true, schedule = <name = "chosen", roles = #chosen, rings = #rings>>,
  #fa4_tile.entry<schedule = <name = "general", roles = #roles, rings = #rings>>
]} {}

// dK and dV of wide heads, on every chip. Only 32 keys leave registers for both sums, and so few
// rows need mma.sync. One role makes P and dS, and a grid of warps shares the channels of the sums.

#roles = [
  #fa4_tile.role<name = "scores", warps = 4, column_warps = 2, registers = 80, mma = mma_sync,
                 steps = ["qk", "dp", "add_center", "add_lse", "p", "add_delta", "ds"]>,
  #fa4_tile.role<name = "sums", warps = 8, column_warps = 4, registers = 192, mma = mma_sync, copy = direct,
                 steps = ["dv", "dk", "store_dv_part", "dv_out", "dk_scaled", "store_dk_part", "dk_out"]>,
  #fa4_tile.role<name = "load", warps = 1, registers = 48, copy = tma, steps = ["k", "v", "q", "do"]>,
  #fa4_tile.role<name = "store", warps = 1, registers = 48, copy = tma, steps = ["store_dv", "store_dk"]>,
  #fa4_tile.role<name = "fetch", warps = 1, registers = 48, copy = direct, steps = ["center", "lse", "delta"]>]
#rings = [
  #fa4_tile.ring<members = ["k", "dk_out"], depth = 1, in_place = true>,
  #fa4_tile.ring<members = ["v", "dv_out"], depth = 1, in_place = true>,
  #fa4_tile.ring<members = ["q"], depth = 2>,
  #fa4_tile.ring<members = ["do"], depth = 2>,
  #fa4_tile.ring<members = ["center"], depth = 2>,
  #fa4_tile.ring<members = ["lse"], depth = 2>,
  #fa4_tile.ring<members = ["delta"], depth = 2>,
  #fa4_tile.ring<members = ["p"], depth = 2>,
  #fa4_tile.ring<members = ["ds"], depth = 2>]

module attributes {
  fa4_tile.entries = [
  #fa4_tile.entry<schedule = <name = "general", rows = 32, keys = 32, persistent = false, roles = #roles, rings = #rings>>
]} {}

// dV in a kernel of its own, on Blackwell, where no kernel of dK gives it.

#roles = [
  #fa4_tile.role<name = "compute", warps = 4, registers = 240, steps = ["add_center", "add_lse", "p", "store_dv_part", "dv_out"]>,
  #fa4_tile.role<name = "mma", warps = 1, registers = 56, mma = tcgen05, steps = ["qk", "dv"], lagging = ["dv"]>,
  #fa4_tile.role<name = "load", warps = 1, registers = 56, copy = tma, steps = ["k", "q", "do"]>,
  #fa4_tile.role<name = "store", warps = 1, registers = 56, copy = tma, steps = ["store_dv"]>,
  #fa4_tile.role<name = "fetch", warps = 1, registers = 56, copy = direct, steps = ["center", "lse"]>]
#rings = [
  #fa4_tile.ring<members = ["k", "dv_out"], depth = 1, in_place = true>,
  #fa4_tile.ring<members = ["q"], depth = 2>,
  #fa4_tile.ring<members = ["do"], depth = 2>,
  #fa4_tile.ring<members = ["center"], depth = 2>,
  #fa4_tile.ring<members = ["lse"], depth = 2>]

module attributes {
  fa4_tile.entries = [
  #fa4_tile.entry<ragged = false, schedule = <name = "pair",
      rows = 128, keys = 64, persistent = false, cluster = 2, roles = #roles, rings = #rings>>,
  #fa4_tile.entry<schedule = <name = "general",
      rows = 128, keys = 64, persistent = false, roles = #roles, rings = #rings>>
]} {}

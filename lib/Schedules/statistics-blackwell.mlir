// The softmax statistics that the backward pass recomputes, on Blackwell. The
// kernel seldom has work, and a persistent one finds that out at once.

#roles = [
  #fa4_tile.role<name = "compute", warps = 4, registers = 240,
                 steps = ["max", "sum", "total", "store_center", "store_lse", "store_sink"]>,
  #fa4_tile.role<name = "mma", warps = 1, registers = 56, mma = tcgen05, steps = ["qk"]>,
  #fa4_tile.role<name = "load", warps = 1, registers = 56, copy = tma, steps = ["q", "k"]>]
#rings = [#fa4_tile.ring<members = ["k"], depth = 3>, #fa4_tile.ring<members = ["qk"], depth = 2>]

module attributes {
  fa4_tile.entries = [
  #fa4_tile.entry<schedule = <name = "general",
      rows = 128, keys = 64, persistent = true, roles = #roles, rings = #rings>>
]} {}

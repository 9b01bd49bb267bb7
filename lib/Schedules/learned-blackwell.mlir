// The gradient of a bias or of another learned tensor, on Blackwell. Its sums are in
// order only because each CTA takes items a fixed step apart.

#roles = [
  #fa4_tile.role<name = "compute", warps = 4, registers = 240,
                 steps = ["center", "lse", "delta", "earlier", "sum", "total", "store_learned"]>,
  #fa4_tile.role<name = "mma", warps = 1, registers = 56, mma = tcgen05, steps = ["qk", "dp"]>,
  #fa4_tile.role<name = "load", warps = 1, registers = 56, copy = tma, steps = ["q", "do", "k", "v"]>]
#rings = [#fa4_tile.ring<members = ["k", "v"], depth = 3>]

module attributes {
  fa4_tile.entries = [
  #fa4_tile.entry<schedule = <name = "general",
      rows = 128, keys = 64, persistent = true, roles = #roles, rings = #rings>>
]} {}

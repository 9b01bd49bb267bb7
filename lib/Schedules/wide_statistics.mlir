// The softmax statistics that the backward pass recomputes, for wide heads and `key_indices` on every
// chip. The kernel seldom has work, and a persistent one finds that out at once.

#steps = ["qk", "add_term", "max", "sum", "total", "store_center", "store_lse", "store_sink"]
#roles = [
  #fa4_tile.role<name = "compute", warps = 8, registers = 168, mma = mma_sync, steps = #steps>,
  #fa4_tile.role<name = "load", warps = 1, registers = 168, copy = tma, steps = ["q", "k"]>]
#chosen = [
  #fa4_tile.role<name = "compute", warps = 2, registers = 168, mma = mma_sync, steps = #steps>,
  #fa4_tile.role<name = "load", warps = 2, column_warps = 2, registers = 168, copy = cp_async, steps = ["q", "list", "listed", "k"]>]
#rings = [#fa4_tile.ring<members = ["k"], depth = 2>]

module attributes {
  fa4_tile.common = #fa4_tile.schedule<keys = 32, persistent = true>,
  fa4_tile.entries = [
  #fa4_tile.entry<gathers = true, schedule = <name = "chosen", rows = 32, roles = #chosen, rings = #rings>>,
  #fa4_tile.entry<schedule = <name = "general", rows = 128, roles = #roles, rings = #rings>>
]} {}

// Attention of up to 128 rows over a 16-bit cache, on Blackwell.
//
// There is one tile of rows, so S is double-buffered and the next QK runs under
// the softmax. The keys and the polynomial are those of the forward table, so
// that both kernels give a row the same bits.

#roles = [
  #fa4_tile.role<name = "softmax", warps = 4, registers = 224,
                 steps = ["max", "p", "sum", "total", "store_max", "store_total", "query_term", "lse"]>,
  #fa4_tile.role<name = "correction", warps = 4, registers = 112,
                 steps = ["rescale", "scale_part", "store_part", "normalize", "o", "store_direct"]>,
  #fa4_tile.role<name = "mma", warps = 1, registers = 48, mma = tcgen05, steps = ["qk", "pv"], lagging = ["pv"]>,
  #fa4_tile.role<name = "load", warps = 1, registers = 48, copy = tma, steps = ["q", "k"]>,
  #fa4_tile.role<name = "load_v", warps = 1, registers = 48, copy = tma, steps = ["v"]>,
  #fa4_tile.role<name = "store", warps = 1, registers = 48, copy = tma, steps = ["store"]>]

#s = #fa4_tile.ring<members = ["qk", "p"], depth = 2, in_place = true>
#o_over_q = #fa4_tile.ring<members = ["q", "o"], depth = 1, in_place = true>

module attributes {
  fa4_tile.common = #fa4_tile.schedule<rows = 128, keys = 128, persistent = false, rescale_slack = 8, polynomial = 24>,
  fa4_tile.entries = [
  #fa4_tile.entry<dim = 64, dim_v = 64, masked_polynomial = 16, schedule = <name = "general_64", roles = #roles,
      rings = [#s, #o_over_q, #fa4_tile.ring<members = ["k"], depth = 6>, #fa4_tile.ring<members = ["v"], depth = 6>]>>,
  #fa4_tile.entry<dim = 128, dim_v = 128, masked_polynomial = 16, schedule = <name = "general_128", roles = #roles,
      rings = [#s, #o_over_q, #fa4_tile.ring<members = ["k"], depth = 3>, #fa4_tile.ring<members = ["v"], depth = 3>]>>,
  #fa4_tile.entry<dim = 192, dim_v = 192, masked_polynomial = 16, schedule = <name = "general_192", roles = #roles,
      rings = [#s, #o_over_q, #fa4_tile.ring<members = ["k"], depth = 2>]>>,
  #fa4_tile.entry<masked_polynomial = 16, schedule = <name = "general", roles = #roles, rings = [#s, #o_over_q]>>
]} {}

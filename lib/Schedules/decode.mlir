// Attention of a few queries, on every chip.
//
// With mma.sync, each warp has its own share of the keys, and loads K and V straight into the
// registers that its MMAs read. Once QK has used one tile, the next is requested
// and arrives under the softmax and PV. K and V go together, since ptxas makes
// one wait of all the loads that a loop carries.

#prologue = ["q", "q_codes", "q_scales", "q_wide"]
#k = ["k", "k_codes", "k_scales"]
#v = ["v", "v_codes", "v_scales"]
#qk = ["k_wide", "qk"]
#pv = ["max", "sum", "p", "rescale", "v_wide", "pv"]
#epilogue = ["total", "scale_part", "store_part", "store_max", "store_total",
             "normalize", "o", "store_direct", "query_term", "lse"]
#prefetching = [#prologue, #qk, #k, #v, #pv, #epilogue]

// These are named after how many warps an SM then holds. FP4 is bound by its
// instructions, which a third warp for each scheduler helps to issue.
#twelve = [#fa4_tile.role<name = "decode", warps = 1, registers = 168, mma = mma_sync, copy = direct,
                          steps = #prefetching, lagging = [#qk, #pv]>]
#eight = [#fa4_tile.role<name = "decode", warps = 1, registers = 248, mma = mma_sync, copy = direct,
                         steps = #prefetching, lagging = [#qk, #pv]>]
// Wide rows leave no registers for loads to wait in.
#in_order = [#fa4_tile.role<name = "decode", warps = 1, registers = 248, mma = mma_sync, copy = direct,
                            steps = [#prologue, #k, #qk, #v, #pv, #epilogue]>]

// With tcgen05, keys and then channels are the M side, and the few rows are N. One warpgroup reads each
// product transposed. A widened K goes to tensor memory, which spares shared memory half of its traffic.
#softmax = #fa4_tile.role<name = "softmax", warps = 4, column_warps = 4, registers = 168, copy = direct,
                          steps = ["q_codes", "q_wide", "qk_transposed", "max", "p", "sum", "pv_transposed", "rescale", "total", "scale_part",
                                   "store_part", "store_max", "store_total", "normalize", "o", "store_direct", "query_term", "lse"],
                          lagging = ["pv_transposed", "rescale"]>
#load = #fa4_tile.role<name = "load", warps = 1, registers = 56, copy = tma, steps = ["q", "k", "k_codes", "store"]>
#load_v = #fa4_tile.role<name = "load_v", warps = 1, registers = 56, copy = tma, steps = ["v", "v_codes"]>
#issue_qk = #fa4_tile.role<name = "qk", warps = 1, registers = 56, mma = tcgen05, steps = ["qk"]>
#issue_pv = #fa4_tile.role<name = "pv", warps = 1, registers = 56, mma = tcgen05, steps = ["pv"]>
#widen = #fa4_tile.role<name = "widen", warps = 4, registers = 128, copy = direct, steps = ["k_scales", "k_wide"], lagging = ["k_wide"]>
#widen_v = #fa4_tile.role<name = "widen_v", warps = 4, registers = 128, copy = direct, steps = ["v_scales", "v_wide"], lagging = ["v_wide"]>
#swapped = [#softmax, #load, #load_v, #issue_qk, #issue_pv]
#swapped_widening = [#widen, #widen_v, #softmax, #load, #load_v, #issue_qk, #issue_pv]

#s = #fa4_tile.ring<members = ["qk"], depth = 2>
#p = #fa4_tile.ring<members = ["p"], depth = 2>
#o = #fa4_tile.ring<members = ["pv"], depth = 2>
#k_codes = #fa4_tile.ring<members = ["k_codes"], depth = 4>
#v_codes = #fa4_tile.ring<members = ["v_codes"], depth = 4>
#k_wide = #fa4_tile.ring<members = ["k_wide"], depth = 4>
#of_16_bits = [#s, #p, #o, #fa4_tile.ring<members = ["k"], depth = 3>, #fa4_tile.ring<members = ["v"], depth = 3>]
#of_8_bits = [#s, #p, #o, #k_codes, #v_codes, #k_wide, #fa4_tile.ring<members = ["v_wide"], depth = 2>]
#of_4_bits = [#s, #p, #o, #k_codes, #v_codes, #k_wide, #fa4_tile.ring<members = ["v_wide"], depth = 4>]

module attributes {
  fa4_tile.common = #fa4_tile.schedule<pack_heads = true, split_keys = true, persistent = false, rescale_slack = 8>,
  fa4_tile.entries = [
  #fa4_tile.entry<swappable = true, widens = false, dim = 128, schedule = <name = "swapped_128",
      rows = 16, keys = 128, swap_ab = ["qk", "pv"], roles = #swapped, rings = #of_16_bits>>,
  #fa4_tile.entry<swappable = true, widens = true, widens_fp8 = false, rows = 16, schedule = <name = "swapped_4_bits_16_rows",
      rows = 16, keys = 128, swap_ab = ["qk", "pv"], roles = #swapped_widening, rings = #of_4_bits>>,
  #fa4_tile.entry<swappable = true, widens = true, widens_fp8 = false, schedule = <name = "swapped_4_bits",
      rows = 32, keys = 128, swap_ab = ["qk", "pv"], roles = #swapped_widening, rings = #of_4_bits>>,
  #fa4_tile.entry<swappable = true, widens = true, rows = 16, schedule = <name = "swapped_8_bits_16_rows",
      rows = 16, keys = 128, swap_ab = ["qk", "pv"], roles = #swapped_widening, rings = #of_8_bits>>,
  #fa4_tile.entry<swappable = true, widens = true, schedule = <name = "swapped_8_bits",
      rows = 32, keys = 128, swap_ab = ["qk", "pv"], roles = #swapped_widening, rings = #of_8_bits>>,

  #fa4_tile.entry<rows = 8, key_bytes = 144, widens_fp8 = false, widens_mx = false, dim = 64, dim_v = 64, schedule = <name = "fp4_8_rows_64",
      rows = 8, keys = 32, roles = #twelve>>,
  #fa4_tile.entry<rows = 8, dim = 64, dim_v = 64, schedule = <name = "8_rows_64",
      rows = 8, keys = 32, roles = #eight>>,
  #fa4_tile.entry<dim = 64, dim_v = 64, schedule = <name = "general_64", rows = 16, keys = 32, roles = #eight>>,

  // Rows of 96 channels are loaded in short runs, each with its own registers.
  #fa4_tile.entry<rows = 8, key_bytes = 144, widens_fp8 = false, widens_mx = false, dim = 96, dim_v = 96, schedule = <name = "fp4_8_rows_96",
      rows = 8, keys = 16, roles = #twelve>>,
  #fa4_tile.entry<rows = 8, dim = 96, dim_v = 96, schedule = <name = "8_rows_96",
      rows = 8, keys = 16, roles = #eight>>,
  #fa4_tile.entry<dim = 96, dim_v = 96, schedule = <name = "general_96", rows = 16, keys = 16, roles = #eight>>,

  // Keys of few bytes leave registers for a longer tile.
  #fa4_tile.entry<rows = 8, key_bytes = 144, widens_fp8 = false, widens_mx = false, dim = 128, dim_v = 128, schedule = <name = "fp4_8_rows_128",
      rows = 8, keys = 32, roles = #twelve>>,
  #fa4_tile.entry<rows = 8, key_bytes = 256, widens_fp8 = false, dim = 128, dim_v = 128, schedule = <name = "4_bits_8_rows_128",
      rows = 8, keys = 32, roles = #eight>>,
  #fa4_tile.entry<rows = 8, key_bytes = 256, widens_mx = false, dim = 128, dim_v = 128, schedule = <name = "8_bits_8_rows_128",
      rows = 8, keys = 32, roles = #eight>>,
  #fa4_tile.entry<rows = 8, dim = 128, dim_v = 128, schedule = <name = "8_rows_128",
      rows = 8, keys = 16, roles = #eight>>,
  #fa4_tile.entry<key_bytes = 256, widens_fp8 = false, dim = 128, dim_v = 128, schedule = <name = "4_bits_128",
      rows = 16, keys = 32, roles = #eight>>,
  #fa4_tile.entry<dim = 128, dim_v = 128, schedule = <name = "general_128", rows = 16, keys = 16, roles = #eight>>,

  #fa4_tile.entry<key_bytes = 640, widens_fp8 = false, schedule = <name = "short_keys",
      rows = 8, keys = 16, roles = #eight>>,
  #fa4_tile.entry<schedule = <name = "general", rows = 8, keys = 16, roles = #in_order>>
]} {}

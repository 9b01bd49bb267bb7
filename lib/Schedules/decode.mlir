// Attention of a few queries, on every chip.
//
// Each warp has its own share of the keys, and loads K and V straight into the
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

module attributes {
  fa4_tile.common = #fa4_tile.schedule<pack_heads = true, split_keys = true, persistent = false, rescale_slack = 8>,
  fa4_tile.entries = [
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

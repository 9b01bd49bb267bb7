// Wide heads and chosen keys, on Hopper.
//
// O takes half of the registers, so two warpgroups share its columns. A third computes the
// scores, and its softmax runs under their products. Q and two tiles of keys fill shared memory.
#softmax = ["add_term", "max", "p", "sum", "total", "store_max", "store_total", "query_term", "lse"]
#output = ["scale_part", "store_part", "normalize", "o", "store_direct"]
#terms = ["key_term", "k_global"]
#widen_q = ["q", "q_codes", "q_scales", "q_wide"]

#scores = #fa4_tile.role<name = "scores", warps = 4, registers = 136, mma = wgmma, copy = direct, steps = ["qk_tail", "qk", #softmax]>
#values = #fa4_tile.role<name = "values", warps = 8, column_warps = 2, registers = 168, mma = wgmma, copy = direct,
                         steps = ["rescale", "pv", #output]>
#load = #fa4_tile.role<name = "load", warps = 1, registers = 40, copy = tma, steps = ["q", "k_tail", "k"]>
#store = #fa4_tile.role<name = "store", warps = 1, registers = 40, copy = tma, steps = ["store"]>
#fetch = #fa4_tile.role<name = "fetch", warps = 1, registers = 40, copy = direct, steps = #terms>
#latent = [#scores, #values, #load, #store, #fetch]
#apart = [#scores, #values, #load, #store, #fetch,
          #fa4_tile.role<name = "load_v", warps = 1, registers = 40, copy = tma, steps = ["v"]>]

// The last warpgroup does all the loads, by cp.async. It widens codes in the slot that they came to.
#scores96 = #fa4_tile.role<name = "scores", warps = 4, registers = 96, mma = wgmma, copy = direct, steps = ["qk_tail", "qk", #softmax]>
#values160 = #fa4_tile.role<name = "values", warps = 8, column_warps = 2, registers = 160, mma = wgmma, copy = direct,
                            steps = ["rescale", "pv", #output, "store"]>
#latent_by_threads = [
  #scores96, #values160,
  #fa4_tile.role<name = "load", warps = 4, column_warps = 2, registers = 96, copy = cp_async, lagging = ["k_wide"],
                 steps = [#widen_q, "list", "k_wide", "k_codes", "k_tail", "k", "k_scales", "listed", #terms]>]
#apart_by_threads = [
  #scores96, #values160,
  #fa4_tile.role<name = "load", warps = 4, column_warps = 2, registers = 96, copy = cp_async, lagging = ["v_wide"],
                 steps = [#widen_q, "list", "listed", "k_scales", "k_codes", "k_tail", "k", #terms, "v_wide", "k_wide", "v_scales", "v_codes", "v"]>]

// For 16 rows, wgmma would take longer than loading codes does.
#few_rows = [
  #fa4_tile.role<name = "scores", warps = 4, column_warps = 4, registers = 128, mma = mma_sync, copy = direct,
                 steps = ["qk_tail", "qk", #softmax]>,
  #fa4_tile.role<name = "values", warps = 4, column_warps = 4, registers = 96, mma = mma_sync, copy = direct,
                 steps = ["rescale", "pv", #output, "store"]>,
  #fa4_tile.role<name = "widen", warps = 4, column_warps = 2, registers = 208, copy = direct, lagging = ["k_wide"],
                 steps = ["k_wide", "k_scales"]>,
  #fa4_tile.role<name = "load", warps = 2, registers = 64, copy = cp_async, steps = ["q", "k_codes", "k_tail"]>]

// An f16 factor beside an mx one is split in two, which leaves room for only half the rows.
#mixed = [
  #fa4_tile.role<name = "scores", warps = 2, registers = 152, mma = mma_sync, copy = direct, steps = ["qk", #softmax]>,
  #fa4_tile.role<name = "widen", warps = 2, column_warps = 2, registers = 152, copy = cp_async,
                 steps = [#widen_q, "list", "listed", #terms, "k", "k_codes", "k_scales", "k_wide", "v", "v_codes", "v_scales", "v_wide"]>,
  #fa4_tile.role<name = "values", warps = 8, column_warps = 4, registers = 168, mma = mma_sync, copy = direct,
                 steps = ["rescale", "pv", #output, "store"]>]

#k2 = #fa4_tile.ring<members = ["k_codes", "k_wide", "k"], depth = 2, in_place = true>
#widened = #fa4_tile.ring<members = ["k_wide"], depth = 2>
#tails = #fa4_tile.ring<members = ["k_tail"], depth = 2>
#listed = #fa4_tile.ring<members = ["listed"], depth = 2>
#q = #fa4_tile.ring<members = ["q_codes", "q_wide", "q", "o"], depth = 1, in_place = true>
#k = #fa4_tile.ring<members = ["k_codes", "k_wide", "k"], depth = 1, in_place = true>
#v = #fa4_tile.ring<members = ["v_codes", "v_wide", "v"], depth = 1, in_place = true>

module attributes {
  fa4_tile.common = #fa4_tile.schedule<rows = 64, keys = 64, persistent = false, rescale_slack = 8, l2_order = true>,
  fa4_tile.entries = [
  #fa4_tile.entry<mixed_qk = true, schedule = <name = "mixed_qk", rows = 32, keys = 32, roles = #mixed, rings = [#q, #k, #v]>>,
  #fa4_tile.entry<mixed_pv = true, schedule = <name = "mixed_pv", rows = 32, keys = 32, roles = #mixed, rings = [#q, #k, #v]>>,
  #fa4_tile.entry<value_in_key = true, widens = false, gathers = false, schedule = <name = "latent",
      roles = #latent, rings = [#q, #k2, #tails]>>,
  #fa4_tile.entry<rows = 16, key_bytes = 324, value_in_key = true, widens = true, gathers = false, schedule = <name = "fp4_16_rows",
      rows = 16, roles = #few_rows, rings = [#widened, #tails, #fa4_tile.ring<members = ["k_codes"], depth = 2>]>>,
  #fa4_tile.entry<rows = 16, value_in_key = true, widens = true, gathers = false, schedule = <name = "fp8_16_rows",
      rows = 16, roles = #few_rows, rings = [#widened, #tails]>>,
  #fa4_tile.entry<value_in_key = true, schedule = <name = "latent_by_threads", roles = #latent_by_threads, rings = [#listed, #q, #k2, #tails]>>,
  #fa4_tile.entry<rows = 64, pairable = true, schedule = <name = "apart_64_rows", roles = #apart, rings = [#q]>>,
  #fa4_tile.entry<pairable = true, schedule = <name = "multicast", cluster = 2, roles = #apart, rings = [#q]>>,
  #fa4_tile.entry<widens = false, gathers = false, schedule = <name = "apart", roles = #apart, rings = [#q]>>,
  #fa4_tile.entry<schedule = <name = "general", roles = #apart_by_threads, rings = [#listed, #q, #k, #v]>>
]} {}

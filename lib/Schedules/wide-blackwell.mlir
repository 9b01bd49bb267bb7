// Wide heads and chosen keys, on Blackwell.
//
// O is folded into half of tensor memory. Each product has its own issuer, so the next QK runs under
// the softmax. Q and two tiles of keys fill shared memory.
#softmax = ["add_term", "max", "p", "sum", "total", "store_max", "store_total", "query_term", "lse"]
#output = ["scale_part", "store_part", "normalize", "o", "store_direct"]
#terms = ["key_term", "k_global"]
#widen_q = ["q", "q_codes", "q_scales", "q_wide"]

#scores = #fa4_tile.role<name = "softmax", warps = 4, registers = 128, copy = direct, steps = #softmax>
#correct = #fa4_tile.role<name = "correction", warps = 4, registers = 96, copy = direct, steps = ["rescale", #output]>
#qk = #fa4_tile.role<name = "qk", warps = 1, registers = 56, mma = tcgen05, steps = ["qk_tail", "qk"]>
#pv = #fa4_tile.role<name = "pv", warps = 1, registers = 56, mma = tcgen05, steps = ["pv"]>
#load = #fa4_tile.role<name = "load", warps = 1, registers = 56, copy = tma, steps = ["q", "k_tail", "k"]>
#load_v = #fa4_tile.role<name = "load_v", warps = 1, registers = 56, copy = tma, steps = ["v"]>
#store = #fa4_tile.role<name = "store", warps = 1, registers = 56, copy = tma, steps = ["store"]>
#fetch = #fa4_tile.role<name = "fetch", warps = 1, registers = 56, copy = direct, steps = #terms>
#latent = [#scores, #correct, #qk, #pv, #load, #store, #fetch]
#apart = [#scores, #correct, #qk, #pv, #load, #store, #fetch, #load_v]

// An MMA of 64 rows runs at half speed, unless it spans a pair of CTAs. Each of those loads half of
// the keys for QK, and half of the channels for PV.
#pair = [
  #fa4_tile.role<name = "softmax", warps = 4, column_warps = 2, registers = 128, copy = direct, steps = #softmax>,
  #fa4_tile.role<name = "correction", warps = 4, column_warps = 2, registers = 96, copy = direct, steps = ["rescale", #output]>,
  #qk, #pv, #load, #store, #fetch, #load_v]

// A warpgroup does all the loads, by cp.async. It widens codes in the slot that they came to.
#latent_by_threads = [
  #scores, #correct,
  #fa4_tile.role<name = "load", warps = 4, column_warps = 2, registers = 200, copy = cp_async, lagging = ["k_wide"],
                 steps = [#widen_q, "list", "k_wide", "k_codes", "k_tail", "k", "k_scales", "listed", #terms]>,
  #qk, #pv, #store]
#apart_by_threads = [
  #scores, #correct,
  #fa4_tile.role<name = "load", warps = 4, column_warps = 2, registers = 200, copy = cp_async, lagging = ["v_wide"],
                 steps = [#widen_q, "list", "listed", "k_scales", "k_codes", "k_tail", "k", #terms, "v_wide", "k_wide", "v_scales", "v_codes", "v"]>,
  #qk, #pv, #store]

// An f16 factor beside an mx one is split in two, which leaves room for only half the rows.
#mixed = [
  #fa4_tile.role<name = "scores", warps = 2, registers = 152, mma = mma_sync, copy = direct, steps = ["qk", #softmax]>,
  #fa4_tile.role<name = "widen", warps = 2, column_warps = 2, registers = 152, copy = cp_async,
                 steps = [#widen_q, "list", "listed", #terms, "k", "k_codes", "k_scales", "k_wide", "v", "v_codes", "v_scales", "v_wide"]>,
  #fa4_tile.role<name = "values", warps = 8, column_warps = 4, registers = 168, mma = mma_sync, copy = direct,
                 steps = ["rescale", "pv", #output, "store"]>]

#k2 = #fa4_tile.ring<members = ["k_codes", "k_wide", "k"], depth = 2, in_place = true>
#tails = #fa4_tile.ring<members = ["k_tail"], depth = 2>
#listed = #fa4_tile.ring<members = ["listed"], depth = 2>
#q = #fa4_tile.ring<members = ["q_codes", "q_wide", "q", "o"], depth = 1, in_place = true>
#k = #fa4_tile.ring<members = ["k_codes", "k_wide", "k"], depth = 1, in_place = true>
#v = #fa4_tile.ring<members = ["v_codes", "v_wide", "v"], depth = 1, in_place = true>
#s = #fa4_tile.ring<members = ["qk"], depth = 2>
#v2 = #fa4_tile.ring<members = ["v"], depth = 2>

module attributes {
  fa4_tile.common = #fa4_tile.schedule<rows = 64, keys = 64, persistent = false, rescale_slack = 8, l2_order = true>,
  fa4_tile.entries = [
  #fa4_tile.entry<mixed_qk = true, schedule = <name = "mixed_qk", rows = 32, keys = 32, roles = #mixed, rings = [#q, #k, #v]>>,
  #fa4_tile.entry<mixed_pv = true, schedule = <name = "mixed_pv", rows = 32, keys = 32, roles = #mixed, rings = [#q, #k, #v]>>,
  #fa4_tile.entry<rows = 64, value_in_key = true, pairable = true, schedule = <name = "latent_64_rows",
      roles = #latent, rings = [#s, #q, #k2]>>,
  #fa4_tile.entry<rows = 64, pairable = true, schedule = <name = "apart_64_rows", roles = #apart, rings = [#s, #q]>>,
  #fa4_tile.entry<pairable = true, schedule = <name = "pair", cluster = 2, roles = #pair, rings = [#s, #q, #k2, #v2]>>,
  #fa4_tile.entry<value_in_key = true, widens = false, gathers = false, schedule = <name = "latent",
      roles = #latent, rings = [#s, #q, #k2, #tails]>>,
  #fa4_tile.entry<value_in_key = true, schedule = <name = "latent_by_threads", roles = #latent_by_threads, rings = [#listed, #s, #q, #k2, #tails]>>,
  #fa4_tile.entry<widens = false, gathers = false, schedule = <name = "apart", roles = #apart, rings = [#s, #q]>>,
  #fa4_tile.entry<schedule = <name = "general", roles = #apart_by_threads, rings = [#listed, #s, #q, #k, #v]>>
]} {}

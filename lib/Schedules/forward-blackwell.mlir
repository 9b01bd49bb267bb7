// Forward attention on Blackwell: the schedule of FlashAttention-4.
//
// Two tiles of 128 queries share each K and V tile. While one is in its
// softmax, the tensor cores run the other's PV and next QK. S and O of both
// fill tensor memory, and P overwrites its S. Tiles of fewer keys leave room
// there for block scales, and for a P of its own.

// Groups of anchors. Each has a form for one tile of queries, and for each of two.
#softmax = ["add_term", "max", "p", "sum"]
#softmax0 = ["add_term0", "max0", "p0", "sum0"]
#softmax1 = ["add_term1", "max1", "p1", "sum1"]
#part = ["scale_part", "store_part"]
#part0 = ["scale_part0", "store_part0"]
#part1 = ["scale_part1", "store_part1"]
#output = ["normalize", "o", "store_direct"]
#output0 = ["normalize0", "o0", "store_direct0"]
#output1 = ["normalize1", "o1", "store_direct1"]
#lse = ["store_max", "store_total", "query_term", "lse"]
#lse0 = ["store_max0", "store_total0", "query_term0", "lse0"]
#lse1 = ["store_max1", "store_total1", "query_term1", "lse1"]
#loads = ["q", "q0", "q1", "k_codes", "k", "v_codes", "v"]
#stores = ["store", "store0", "store1"]
#fetches = ["q_mma_scales", "q_mma_scales0", "q_mma_scales1", "k_mma_scales", "key_term", "k_global"]
#products = ["pv0", "qk0", "pv1", "qk1", "qk", "pv"]
#products_lag = ["pv0", "pv1", "pv"]
// Scales are fetched one tile ahead of their use.
#widen_lag = ["k_wide", "v_wide"]
#widen = ["q_scales", "q_codes", "q_wide", "q_scales0", "q_codes0", "q_wide0", "q_scales1", "q_codes1", "q_wide1",
          "k_scales", "v_scales", #widen_lag]

#mma = #fa4_tile.role<name = "mma", warps = 1, registers = 48, mma = tcgen05, steps = #products, lagging = #products_lag>
#load = #fa4_tile.role<name = "load", warps = 1, registers = 48, copy = tma, steps = #loads>
#store = #fa4_tile.role<name = "store", warps = 1, registers = 48, copy = tma, steps = #stores>
#fetch = #fa4_tile.role<name = "fetch", warps = 1, registers = 48, copy = direct, steps = #fetches>

#first = #fa4_tile.role<name = "softmax0", warps = 4, registers = 192, steps = [#softmax0, "total0", #lse0]>
#second = #fa4_tile.role<name = "softmax1", warps = 4, registers = 192, steps = [#softmax1, "total1", #lse1]>
#correct_both = #fa4_tile.role<name = "correction", warps = 4, registers = 80,
                               steps = ["rescale0", "rescale1", #part0, #part1, #output0, #output1]>
#two_tiles = [#first, #second, #correct_both, #mma, #load, #store, #fetch]
// With P apart from S, the next QK runs under the softmax.
#mma_ahead = #fa4_tile.role<name = "mma", warps = 1, registers = 48, mma = tcgen05,
                            steps = ["qk0", "qk1", "pv0", "pv1"], lagging = ["pv0", "pv1"]>
#two_tiles_ahead = [#first, #second, #correct_both, #mma_ahead, #load, #store, #fetch]
#two_tiles_with_tiles = [
  #first, #second, #correct_both, #mma_ahead,
  #fa4_tile.role<name = "load", warps = 1, registers = 48, copy = tma,
                 steps = ["q0", "q1", "k", "bias0", "mask0", "bias1", "mask1", "v"]>,
  #store]
// An FP8 P waits in few registers, so the row sum goes before the wait for its slot.
#two_tiles_fp8 = [
  #fa4_tile.role<name = "softmax0", warps = 4, registers = 192, steps = ["add_term0", "max0", "sum0", "p0", "total0", #lse0]>,
  #fa4_tile.role<name = "softmax1", warps = 4, registers = 192, steps = ["add_term1", "max1", "sum1", "p1", "total1", #lse1]>,
  #correct_both, #mma_ahead, #load, #store, #fetch]
// Widening takes the correction warpgroup, whose rare work moves to the softmax roles.
#first_correcting = #fa4_tile.role<name = "softmax0", warps = 4, registers = 192,
                                   steps = [#softmax0, "rescale0", "total0", #part0, #output0, #lse0]>
#second_correcting = #fa4_tile.role<name = "softmax1", warps = 4, registers = 192,
                                    steps = [#softmax1, "rescale1", "total1", #part1, #output1, #lse1]>
#two_tiles_widening = [
  #first_correcting, #second_correcting,
  #fa4_tile.role<name = "widen", warps = 4, registers = 88, copy = direct, steps = #widen, lagging = #widen_lag>,
  #fa4_tile.role<name = "mma", warps = 1, registers = 40, mma = tcgen05, steps = #products, lagging = #products_lag>,
  #fa4_tile.role<name = "load", warps = 1, registers = 40, copy = tma, steps = #loads>,
  #fa4_tile.role<name = "store", warps = 1, registers = 40, copy = tma, steps = #stores>,
  #fa4_tile.role<name = "fetch", warps = 1, registers = 40, copy = direct, steps = #fetches>]
// Each CTA of a pair widens half of the keys of K, and half of the channels of V. That is little enough for the
// correction warpgroup to stay.
#two_tiles_widening_halves = [
  #first, #second,
  #fa4_tile.role<name = "correction", warps = 4, registers = 72, copy = direct, lagging = ["rescale0", "rescale1"],
                 steps = ["v_scales", "rescale0", "rescale1", "v_wide", #part0, #part1, #output0, #output1]>,
  #fa4_tile.role<name = "widen", warps = 2, registers = 56, copy = direct, steps = ["k_scales", "k_wide"], lagging = ["k_wide"]>,
  #fa4_tile.role<name = "mma", warps = 1, registers = 56, mma = tcgen05, steps = #products, lagging = #products_lag>,
  #fa4_tile.role<name = "copy", warps = 1, registers = 56, copy = tma, steps = [#loads, #stores]>]
// The widening role has a thread for each key.
#two_tiles_widening96 = [
  #first_correcting, #second_correcting,
  #fa4_tile.role<name = "widen", warps = 3, registers = 80, copy = direct, steps = #widen, lagging = #widen_lag>,
  #fa4_tile.role<name = "fetch", warps = 1, registers = 80, copy = direct, steps = #fetches>,
  #mma, #load, #store]

// A pv_format has tiles of 128 keys. The two tiles of queries take turns at one S, which leaves room for block scales.
// Each product has its own issuer, so that no wait for a P holds up the next S.
#copy = #fa4_tile.role<name = "copy", warps = 1, registers = 48, copy = tma, steps = [#loads, #stores]>
#pv = #fa4_tile.role<name = "pv", warps = 1, registers = 48, mma = tcgen05, steps = ["pv0", "pv1"]>
#qk = #fa4_tile.role<name = "qk", warps = 1, registers = 48, mma = tcgen05, steps = ["qk0", "qk1"]>
#regroup = ["regroup0", "rescale0", "regroup1", "rescale1", #part0, #part1, #output0, #output1]
#two_tiles_grouped = [
  #first, #second,
  #fa4_tile.role<name = "correction", warps = 4, registers = 80, copy = direct, steps = ["v_mma_scales", #regroup]>,
  #copy, #fetch, #pv, #qk]
// A narrower V has too few channels to give each thread of a warpgroup one.
#two_tiles_grouped96 = [
  #first, #second,
  #fa4_tile.role<name = "correction", warps = 4, registers = 80, steps = #regroup>,
  #copy, #fa4_tile.role<name = "fetch", warps = 1, registers = 48, copy = direct, steps = [#fetches, "v_mma_scales"]>, #pv, #qk]

// With one tile, S is double-buffered and the next QK runs under the softmax.
#only = #fa4_tile.role<name = "softmax", warps = 4, registers = 224, steps = [#softmax, "total", #lse]>
#correct = #fa4_tile.role<name = "correction", warps = 4, registers = 112, steps = ["rescale", #part, #output]>
#one_tile = [
  #only, #correct, #mma,
  #fa4_tile.role<name = "load", warps = 1, registers = 48, copy = tma, steps = #loads, lagging = ["v"]>,
  #store, #fetch]
#one_tile_widening = [
  #only, #correct,
  #fa4_tile.role<name = "widen", warps = 4, registers = 128, copy = direct, steps = #widen, lagging = #widen_lag>,
  #mma, #load, #store, #fetch]
#one_tile_widening96 = [
  #only, #correct,
  #fa4_tile.role<name = "widen", warps = 3, registers = 128, copy = direct, steps = #widen, lagging = #widen_lag>,
  #fa4_tile.role<name = "fetch", warps = 1, registers = 128, copy = direct, steps = #fetches>,
  #mma, #load, #store]
#one_tile_widening64 = [
  #only, #correct,
  #fa4_tile.role<name = "widen", warps = 2, registers = 128, copy = direct, steps = #widen, lagging = #widen_lag>,
  #fa4_tile.role<name = "fetch", warps = 2, registers = 128, copy = direct, steps = #fetches>,
  #mma, #load, #store]

#s = #fa4_tile.ring<members = ["qk", "p"], depth = 2, in_place = true>
#s0 = #fa4_tile.ring<members = ["qk0", "p0"], depth = 1, in_place = true>
#s1 = #fa4_tile.ring<members = ["qk1", "p1"], depth = 1, in_place = true>
#o_over_q = #fa4_tile.ring<members = ["q", "q_wide", "o"], depth = 1, in_place = true>
#o_over_q0 = #fa4_tile.ring<members = ["q0", "q_wide0", "o0"], depth = 1, in_place = true>
#o_over_q1 = #fa4_tile.ring<members = ["q1", "q_wide1", "o1"], depth = 1, in_place = true>
#kv = ["k", "k_wide", "v", "v_wide"]
#kv3 = #fa4_tile.ring<members = #kv, depth = 3>
#kv6 = #fa4_tile.ring<members = #kv, depth = 6>
#k2 = #fa4_tile.ring<members = ["k"], depth = 2>
#k_codes = #fa4_tile.ring<members = ["k_codes"], depth = 2>
#v_codes = #fa4_tile.ring<members = ["v_codes"], depth = 2>
#scales = #fa4_tile.ring<members = ["k_mma_scales"], depth = 3>
#terms = #fa4_tile.ring<members = ["key_term"], depth = 2>
#globals = #fa4_tile.ring<members = ["k_global"], depth = 2>
#one_wide = [#s, #scales, #terms, #globals, #o_over_q]
#one_192 = [#s, #k2, #scales, #terms, #globals, #o_over_q]
#two_192 = [#s0, #s1, #k2, #scales, #terms, #globals, #o_over_q0, #o_over_q1]
#two_with_codes = [#s0, #s1, #kv3, #k_codes, #v_codes, #scales, #terms, #globals, #o_over_q0, #o_over_q1]
#bias0 = #fa4_tile.ring<members = ["bias0"], depth = 2>
#bias1 = #fa4_tile.ring<members = ["bias1"], depth = 2>
#mask0 = #fa4_tile.ring<members = ["mask0"], depth = 2>
#mask1 = #fa4_tile.ring<members = ["mask1"], depth = 2>
#kv4 = #fa4_tile.ring<members = #kv, depth = 4>
#grouped = [#fa4_tile.ring<members = ["qk0", "qk1"], depth = 1>, #k2, #fa4_tile.ring<members = ["v"], depth = 2>,
            #fa4_tile.ring<members = ["k_mma_scales"], depth = 2>, #fa4_tile.ring<members = ["v_mma_scales"], depth = 2>,
            #terms, #globals, #o_over_q0, #o_over_q1]
#p_apart = [#kv6, #scales, #terms, #globals]

module attributes {
  fa4_tile.common = #fa4_tile.schedule<rescale_slack = 8, l2_order = true, alternatives = []>,
  fa4_tile.entries = [
  #fa4_tile.entry<grouped_pv = true, dim_v = 96, schedule = <name = "grouped_pv_96",
      rows = 256, keys = 128, parts = 2, polynomial = 56, roles = #two_tiles_grouped96, rings = #grouped>>,
  #fa4_tile.entry<grouped_pv = true, schedule = <name = "grouped_pv",
      rows = 256, keys = 128, parts = 2, polynomial = 56, roles = #two_tiles_grouped, rings = #grouped>>,

  // A bias or a mask that arrives in tiles takes registers and shared memory from the keys.
  #fa4_tile.entry<score_bytes = 2, widens = false, fp8_qk = false, key_term = false, scaled_qk = false, dim = 128, dim_v = 128,
      schedule = <name = "tiles_128", rows = 256, keys = 64, parts = 2, roles = #two_tiles_with_tiles,
                  rings = [#kv6, #bias0, #bias1, #mask0, #mask1, #o_over_q0, #o_over_q1]>>,
  #fa4_tile.entry<score_bytes = 5, widens = false, fp8_qk = false, key_term = false, scaled_qk = false, dim = 128, dim_v = 128,
      schedule = <name = "wide_tiles_128", rows = 256, keys = 64, parts = 2, roles = #two_tiles_with_tiles,
                  rings = [#kv4, #o_over_q0, #o_over_q1]>>,

  // An f16 Q or K beside an mx one is split in two, and takes twice the shared memory.
  #fa4_tile.entry<mixed_qk = true, dim = 128, dim_v = 128, masked_polynomial = 16, schedule = <name = "mixed_qk_128",
      rows = 128, keys = 64, polynomial = 24, roles = #one_tile_widening64,
      rings = [#s, #kv3, #k_codes, #v_codes, #terms, #globals, #o_over_q]>>,
  #fa4_tile.entry<mixed_qk = true, masked_polynomial = 16, schedule = <name = "mixed_qk",
      rows = 128, keys = 64, polynomial = 24, roles = #one_tile_widening64, rings = [#s, #terms, #globals, #o_over_q]>>,

  // Quantized operands that are widened.
  #fa4_tile.entry<widens = true, scaled_qk = true, dim = 128, dim_v = 128, masked_polynomial = 16, schedule = <name = "widening_scaled_qk_128",
      rows = 256, keys = 96, parts = 2, polynomial = 24, roles = #two_tiles_widening96,
      rings = #two_with_codes>>,
  #fa4_tile.entry<alternative = true, masked_polynomial = 16, schedule = <name = "widening_pair_128",
      rows = 256, keys = 128, parts = 2, cluster = 2, early_columns = 96, polynomial = 24, roles = #two_tiles_widening_halves,
      rings = [#s0, #s1, #kv4, #k_codes, #v_codes, #o_over_q0, #o_over_q1]>>,
  #fa4_tile.entry<widens = true, dim = 128, dim_v = 128, masked_polynomial = 16, schedule = <name = "widening_128",
      rows = 256, keys = 128, parts = 2, polynomial = 24, roles = #two_tiles_widening,
      rings = #two_with_codes>>,
  #fa4_tile.entry<widens = true, scaled_qk = true, masked_polynomial = 16, schedule = <name = "widening_scaled_qk",
      rows = 128, keys = 96, polynomial = 24, roles = #one_tile_widening96, rings = #one_wide>>,
  #fa4_tile.entry<widens_fp8 = true, masked_polynomial = 16, schedule = <name = "widening_8_bits",
      rows = 128, keys = 64, polynomial = 24, roles = #one_tile_widening64, rings = #one_wide>>,
  #fa4_tile.entry<widens = true, masked_polynomial = 16, schedule = <name = "widening",
      rows = 128, keys = 128, polynomial = 24, roles = #one_tile_widening, rings = #one_wide>>,

  // With faster products the softmax is the limit, and MUFU within it.
  #fa4_tile.entry<fp8_pv = true, dim = 128, dim_v = 128, schedule = <name = "fp8_pv_128",
      rows = 256, keys = 96, parts = 2, polynomial = 48, roles = #two_tiles_fp8, rings = #p_apart>>,
  #fa4_tile.entry<scaled_qk = true, dim = 128, dim_v = 128, schedule = <name = "scaled_qk_128",
      rows = 256, keys = 64, parts = 2, polynomial = 48, roles = #two_tiles_ahead, rings = #p_apart>>,
  #fa4_tile.entry<fp8_qk = true, dim = 128, dim_v = 128, schedule = <name = "fp8_qk_128",
      rows = 256, keys = 64, parts = 2, polynomial = 48, roles = #two_tiles_ahead, rings = #p_apart>>,

  // Block scales take columns of tensor memory from the keys.
  #fa4_tile.entry<scaled_qk = true, dim = 192, dim_v = 128, masked_polynomial = 16, schedule = <name = "scaled_qk_192_128",
      rows = 256, keys = 96, parts = 2, polynomial = 24, roles = #two_tiles, rings = #two_192>>,
  #fa4_tile.entry<scaled_qk = true, dim = 192, dim_v = 192, masked_polynomial = 16, schedule = <name = "scaled_qk_192",
      rows = 128, keys = 96, polynomial = 24, roles = #one_tile, rings = #one_192>>,
  #fa4_tile.entry<scaled_qk = true, masked_polynomial = 16, schedule = <name = "scaled_qk",
      rows = 128, keys = 96, polynomial = 24, roles = #one_tile, rings = #one_wide>>,

  // 16 bits, and FP8 in wide heads.
  #fa4_tile.entry<dim = 64, dim_v = 64, masked_polynomial = 16, schedule = <name = "general_64",
      rows = 256, keys = 128, parts = 2, early_columns = 96, polynomial = 24, roles = #two_tiles,
      rings = [#s0, #s1, #kv6, #scales, #terms, #globals], alternatives = ["small_128"]>>,
  // A key_term needs shared memory that the entry after each of these does not leave.
  #fa4_tile.entry<key_term = true, dim = 128, dim_v = 128, masked_polynomial = 16, schedule = <name = "general_128_with_terms",
      rows = 256, keys = 128, parts = 2, early_columns = 96, polynomial = 24, roles = #two_tiles,
      rings = [#s0, #s1, #kv3, #terms, #globals, #o_over_q0, #o_over_q1]>>,
  #fa4_tile.entry<dim = 128, dim_v = 128, masked_polynomial = 16, schedule = <name = "general_128",
      rows = 256, keys = 128, parts = 2, early_columns = 96, polynomial = 24, roles = #two_tiles,
      rings = [#s0, #s1, #kv3], alternatives = ["small_128"]>>,
  #fa4_tile.entry<alternative = true, masked_polynomial = 16, schedule = <name = "small_128", speed = 90,
      rows = 256, keys = 96, parts = 2, polynomial = 24, roles = #two_tiles, rings = [#s0, #s1, #kv3, #terms, #globals]>>,
  #fa4_tile.entry<key_term = true, dim = 192, dim_v = 128, masked_polynomial = 16, schedule = <name = "general_192_128_with_terms",
      rows = 256, keys = 96, parts = 2, polynomial = 24, roles = #two_tiles, rings = #two_192>>,
  #fa4_tile.entry<dim = 192, dim_v = 128, masked_polynomial = 16, schedule = <name = "general_192_128",
      rows = 256, keys = 128, parts = 2, early_columns = 96, polynomial = 24, roles = #two_tiles,
      rings = #two_192>>,
  #fa4_tile.entry<dim = 192, dim_v = 192, masked_polynomial = 16, schedule = <name = "general_192",
      rows = 128, keys = 128, polynomial = 24, roles = #one_tile, rings = #one_192>>,
  #fa4_tile.entry<masked_polynomial = 16, schedule = <name = "general",
      rows = 128, keys = 128, polynomial = 24, roles = #one_tile, rings = #one_wide>>
]} {}

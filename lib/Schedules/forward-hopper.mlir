// Forward attention on Hopper.
//
// Each warpgroup of the compute role owns 64 queries. In 16 bits this is the
// schedule of FlashAttention-3: a warpgroup issues QK for one key tile and PV
// for the tile before, then does the softmax while PV runs. Warpgroups take
// turns to issue, so one's softmax also hides under another's products.

#epilogue = ["total", "scale_part", "store_part", "store_max", "store_total",
             "normalize", "o", "store_direct", "query_term", "lse"]
#overlapped = ["qk", "pv", "add_term", "max", "sum", "rescale", "p", #epilogue]
#in_order = ["qk", "add_term", "max", "rescale", "sum", "p", "pv", #epilogue]
#fp8_order = ["qk", "add_term", "partial_max", "max", "p", "pv", "sum", "rescale", #epilogue]
#loads = ["q", "k_codes", "k", "v_codes", "v"]

#load = #fa4_tile.role<name = "load", warps = 1, registers = 24, copy = tma, steps = #loads, lagging = ["v"]>
#store = #fa4_tile.role<name = "store", warps = 1, registers = 24, copy = tma, steps = ["store"]>
#fetch = #fa4_tile.role<name = "fetch", warps = 1, registers = 24, copy = direct, steps = ["key_term", "k_global"]>
#two_groups = [
  #fa4_tile.role<name = "compute", warps = 8, registers = 240, mma = wgmma, steps = #overlapped, lagging = ["pv"],
                 ping_pong = true>,
  #load, #store, #fetch]
// With Q in registers, QK reads less shared memory and the next Q comes early.
#two_groups_holding = [
  #fa4_tile.role<name = "compute", warps = 8, registers = 240, mma = wgmma, steps = #overlapped, lagging = ["pv"],
                 ping_pong = true, holds = ["q"]>,
  #load, #store, #fetch]
// The addresses of pages and of varlen tokens take more registers to compute.
#load40 = #fa4_tile.role<name = "load", warps = 1, registers = 40, copy = tma, steps = #loads, lagging = ["v"]>
#store40 = #fa4_tile.role<name = "store", warps = 1, registers = 40, copy = tma, steps = ["store"]>
#compute232 = #fa4_tile.role<name = "compute", warps = 8, registers = 232, mma = wgmma, steps = #overlapped,
                             lagging = ["pv"], ping_pong = true>
#two_groups_ragged = [
  #compute232, #load40, #store40,
  #fa4_tile.role<name = "fetch", warps = 1, registers = 40, copy = direct, steps = ["key_term", "k_global"]>]
// One warp cannot issue the copies of all the pages in time, so another fetches V.
#load_k = #fa4_tile.role<name = "load", warps = 1, registers = 40, copy = tma, steps = ["q", "k"]>
#fetch_v = #fa4_tile.role<name = "fetch", warps = 1, registers = 40, copy = tma, steps = ["v"]>
#two_groups_planned = [#compute232, #load_k, #store40, #fetch_v]
#store32 = #fa4_tile.role<name = "store", warps = 1, registers = 32, copy = tma, steps = ["store"]>
#three_groups = [
  #fa4_tile.role<name = "compute", warps = 12, registers = 160, mma = wgmma, steps = #overlapped, lagging = ["pv"],
                 ping_pong = true>,
  #fa4_tile.role<name = "load", warps = 1, registers = 32, copy = tma, steps = #loads, lagging = ["v"]>,
  #store32]

#four_groups = [
  #fa4_tile.role<name = "compute", warps = 16, registers = 112, mma = wgmma, steps = #overlapped, lagging = ["pv"],
                 ping_pong = true>,
  #load, #store]
// Tiles of a bias or a mask are needed as early as K.
#two_groups_with_tiles = [
  #fa4_tile.role<name = "compute", warps = 8, registers = 240, mma = wgmma, steps = #overlapped, lagging = ["pv"],
                 ping_pong = true>,
  #fa4_tile.role<name = "load", warps = 1, registers = 24, copy = tma, steps = ["q", "k", "bias", "mask", "v"],
                 lagging = ["v"]>,
  #store]

// An FP8 PV needs V transposed, and a second accumulator that takes the place
// of S. So each warpgroup runs in order, and a third hides their waits. Taking
// turns keeps the three out of step.
#fp8_compute = #fa4_tile.role<name = "compute", warps = 12, registers = 160, mma = wgmma, steps = #fp8_order,
                              ping_pong = true, turn = ["qk", "partial_max"]>
#fp8_load = #fa4_tile.role<name = "load", warps = 1, registers = 32, copy = tma, steps = #loads>
#fp8 = [
  #fp8_compute, #fp8_load, #store32,
  #fa4_tile.role<name = "turn", warps = 2, registers = 32, steps = ["v_turned"]>]
#fp8_with_terms = [
  #fp8_compute, #fp8_load, #store32,
  #fa4_tile.role<name = "turn", warps = 1, registers = 32, steps = ["v_turned"], computes = true>,
  #fa4_tile.role<name = "fetch", warps = 1, registers = 32, copy = direct, steps = ["key_term", "k_global"]>]

// The widening role has a thread for each key, and fetches scales one tile
// ahead of their use.
#widen_lag = ["k_wide", "v_wide", "v_turned"]
#widen = ["q_scales", "q_codes", "q_wide", "key_term", "k_global", "k_scales", "v_scales", #widen_lag]
// Widening is the limit, so three warpgroups share each widened tile. That
// leaves one warp for all the copies.
#widening96 = [
  #fa4_tile.role<name = "compute", warps = 12, registers = 152, mma = wgmma, steps = #in_order>,
  #fa4_tile.role<name = "widen", warps = 3, registers = 56, copy = direct, steps = #widen, lagging = #widen_lag>,
  #fa4_tile.role<name = "copy", warps = 1, registers = 56, copy = tma, steps = [#loads, "store"]>]
// Few rows leave registers for more warps that widen, and for a load each of K and V.
#load_k_codes = #fa4_tile.role<name = "load", warps = 1, registers = 32, copy = tma, steps = ["q", "k_codes", "k"]>
#load_v_codes = #fa4_tile.role<name = "fetch", warps = 1, registers = 32, copy = tma, steps = ["v_codes", "v"]>
#widening_one_group = [
  #fa4_tile.role<name = "compute", warps = 4, registers = 232, mma = wgmma, steps = #overlapped, lagging = ["pv"]>,
  #fa4_tile.role<name = "widen", warps = 4, registers = 120, copy = direct, steps = ["k_scales", "k_wide"], lagging = ["k_wide"]>,
  #fa4_tile.role<name = "widen_v", warps = 4, registers = 120, copy = direct, steps = ["v_scales", "v_wide"], lagging = ["v_wide"]>,
  #load_k_codes, #load_v_codes, #store32]
#widening_two_groups = [
  #fa4_tile.role<name = "compute", warps = 8, registers = 200, mma = wgmma, steps = #overlapped, lagging = ["pv"],
                 ping_pong = true>,
  #fa4_tile.role<name = "widen", warps = 4, registers = 80, copy = direct, steps = #widen, lagging = #widen_lag>,
  #load_k_codes, #load_v_codes, #store32]
#fp8_pv = #fa4_tile.role<name = "compute", warps = 8, registers = 208, mma = wgmma, steps = #fp8_order>
#widening128_fp8_pv = [
  #fp8_pv,
  #fa4_tile.role<name = "widen", warps = 4, registers = 72, copy = direct, steps = #widen, lagging = #widen_lag>,
  #fa4_tile.role<name = "load", warps = 1, registers = 24, copy = tma, steps = #loads>,
  #store]
// A wide O leaves no registers for a fourth warpgroup.
#widen64 = #fa4_tile.role<name = "widen", warps = 2, registers = 88, copy = direct, steps = #widen, lagging = #widen_lag>
#load88 = #fa4_tile.role<name = "load", warps = 1, registers = 88, copy = tma, steps = #loads>
#store88 = #fa4_tile.role<name = "store", warps = 1, registers = 88, copy = tma, steps = ["store"]>
#widening64 = [
  #fa4_tile.role<name = "compute", warps = 8, registers = 208, mma = wgmma, steps = #overlapped, lagging = ["pv"],
                 ping_pong = true>,
  #widen64, #load88, #store88]
#widening64_fp8_pv = [#fp8_pv, #widen64, #load88, #store88]
// A split P takes twice the registers, so it cannot wait beside the next S.
#widening64_in_order = [
  #fa4_tile.role<name = "compute", warps = 8, registers = 208, mma = wgmma, steps = #in_order>,
  #widen64, #load88, #store88]

#k = #fa4_tile.ring<members = ["k", "k_wide"], depth = 2>
#v = #fa4_tile.ring<members = ["v", "v_wide"], depth = 2>
#k3 = #fa4_tile.ring<members = ["k", "k_wide"], depth = 3>
#v3 = #fa4_tile.ring<members = ["v", "v_wide"], depth = 3>
#turned = #fa4_tile.ring<members = ["v_turned"], depth = 2>
#turned3 = #fa4_tile.ring<members = ["v_turned"], depth = 3>
#terms = #fa4_tile.ring<members = ["key_term"], depth = 3>
#globals = #fa4_tile.ring<members = ["k_global"], depth = 3>
#k_codes = #fa4_tile.ring<members = ["k_codes"], depth = 2>
#v_codes = #fa4_tile.ring<members = ["v_codes"], depth = 2>
#o_over_q = #fa4_tile.ring<members = ["q", "q_wide", "o"], depth = 1, in_place = true>
// Short items need the next Q, and room for the next O, before they end.
#q2 = #fa4_tile.ring<members = ["q"], depth = 2>
#o2 = #fa4_tile.ring<members = ["o"], depth = 2>
#short = [#k3, #v3, #q2, #o2]
#narrow = [#k, #v, #terms, #globals]
#wide = [#k, #v, #terms, #globals, #o_over_q]
#wide_fp8 = [#k, #v, #turned, #terms, #globals, #o_over_q]
#with_tiles = [#k, #v, #o_over_q, #fa4_tile.ring<members = ["bias"], depth = 2>,
               #fa4_tile.ring<members = ["mask"], depth = 2>]
#with_codes = [#k, #v, #turned, #terms, #globals, #k_codes, #v_codes, #o_over_q]

module attributes {
  fa4_tile.common = #fa4_tile.schedule<rescale_slack = 8, l2_order = true, l2_hints = true, alternatives = []>,
  fa4_tile.entries = [
  // A bias or a mask that arrives in tiles takes shared memory from the keys.
  #fa4_tile.entry<score_bytes = 2, widens = false, fp8_qk = false, key_term = false, dim = 128, dim_v = 128, schedule = <name = "tiles_128",
      rows = 128, keys = 128, roles = #two_groups_with_tiles, rings = #with_tiles>>,
  #fa4_tile.entry<score_bytes = 5, widens = false, fp8_qk = false, key_term = false, dim = 128, dim_v = 128, schedule = <name = "wide_tiles_128",
      rows = 128, keys = 64, roles = #two_groups_with_tiles, rings = #with_tiles>>,
  #fa4_tile.entry<score_bytes = 2, widens = false, fp8_qk = false, key_term = false, schedule = <name = "tiles",
      rows = 128, keys = 64, roles = #two_groups_with_tiles, rings = #with_tiles>>,

  // An f16 Q or K beside an mx one is split in two, and takes twice the shared memory.
  #fa4_tile.entry<mixed_qk = true, dim = 128, dim_v = 128, schedule = <name = "mixed_qk_128",
      rows = 192, keys = 96, roles = #widening96, rings = [#v, #terms, #globals, #k_codes, #v_codes, #o_over_q]>>,
  #fa4_tile.entry<mixed_qk = true, schedule = <name = "mixed_qk",
      rows = 128, keys = 64, roles = #widening64_in_order, rings = [#terms, #globals, #o_over_q]>>,

  // Quantized operands that are widened. In wide heads, 8-bit codes leave room for only one slot each.
  #fa4_tile.entry<widens = true, fp8_pv = true, dim = 128, schedule = <name = "widening_fp8_pv_128",
      rows = 128, keys = 128, roles = #widening128_fp8_pv, rings = #with_codes>>,
  #fa4_tile.entry<widens_fp8 = true, fp8_pv = true, schedule = <name = "widening_8_bits_fp8_pv",
      rows = 128, keys = 64, roles = #widening64_fp8_pv, rings = #wide_fp8>>,
  #fa4_tile.entry<widens = true, fp8_pv = true, schedule = <name = "widening_fp8_pv",
      rows = 128, keys = 64, roles = #widening64_fp8_pv, rings = #with_codes>>,
  #fa4_tile.entry<widens = true, mixed_pv = false, rows = 64, dim = 128, dim_v = 128, schedule = <name = "widening_64_rows",
      rows = 64, keys = 128, roles = #widening_one_group, rings = #with_codes>>,
  #fa4_tile.entry<widens = true, mixed_pv = false, rows = 256, dim = 128, dim_v = 128, schedule = <name = "widening_256_rows",
      rows = 128, keys = 128, roles = #widening_two_groups, rings = #with_codes>>,
  // Longer sequences are widened once, and these waste less of a short one's last tile.
  #fa4_tile.entry<widens = true, mixed_pv = false, ragged = true, dim = 128, dim_v = 128, schedule = <name = "widening_ragged_128",
      rows = 128, keys = 128, roles = #widening_two_groups, rings = #with_codes>>,
  #fa4_tile.entry<widens_fp8 = true, dim = 128, dim_v = 128, schedule = <name = "widening_8_bits_128",
      rows = 192, keys = 96, roles = #widening96, rings = #with_codes>>,
  #fa4_tile.entry<widens = true, dim = 128, dim_v = 128, schedule = <name = "widening_128",
      rows = 192, keys = 96, roles = #widening96, rings = [#k3, #v3, #terms, #globals, #k_codes, #v_codes, #o_over_q]>>,
  #fa4_tile.entry<widens_fp8 = true, mixed_pv = true, schedule = <name = "widening_8_bits_mixed_pv",
      rows = 128, keys = 64, roles = #widening64_in_order, rings = #wide_fp8>>,
  #fa4_tile.entry<mixed_pv = true, schedule = <name = "widening_mixed_pv",
      rows = 128, keys = 64, roles = #widening64_in_order, rings = #with_codes>>,
  #fa4_tile.entry<widens_fp8 = true, schedule = <name = "widening_8_bits",
      rows = 128, keys = 64, roles = #widening64, rings = #wide_fp8>>,
  #fa4_tile.entry<widens = true, schedule = <name = "widening",
      rows = 128, keys = 64, roles = #widening64, rings = #with_codes>>,

  // FP8 in both products. A loop over work items would spill registers.
  #fa4_tile.entry<fp8_pv = true, dim = 128, masked = false, key_term = true, schedule = <name = "fp8_dense_128_with_terms",
      rows = 192, keys = 128, persistent = false, rescale_slack = 0, roles = #fp8_with_terms, rings = [#k3, #v, #turned3, #terms, #globals]>>,
  #fa4_tile.entry<fp8_pv = true, dim = 128, masked = false, schedule = <name = "fp8_dense_128",
      rows = 192, keys = 128, persistent = false, rescale_slack = 0, roles = #fp8, rings = [#k3, #v, #turned3, #terms, #globals]>>,
  #fa4_tile.entry<fp8_pv = true, dim = 128, key_term = true, schedule = <name = "fp8_128_with_terms",
      rows = 192, keys = 128, persistent = false, rescale_slack = 0, roles = #fp8_with_terms, rings = [#k, #v, #turned, #terms, #globals]>>,
  #fa4_tile.entry<fp8_pv = true, dim = 128, schedule = <name = "fp8_128",
      rows = 192, keys = 128, persistent = false, rescale_slack = 0, roles = #fp8, rings = [#k, #v, #turned, #terms, #globals]>>,
  #fa4_tile.entry<fp8_pv = true, key_term = true, schedule = <name = "fp8_with_terms",
      rows = 192, keys = 128, persistent = false, rescale_slack = 0, roles = #fp8_with_terms, rings = #wide_fp8>>,
  #fa4_tile.entry<fp8_pv = true, schedule = <name = "fp8",
      rows = 192, keys = 128, persistent = false, rescale_slack = 0, roles = #fp8, rings = #wide_fp8>>,

  // 16 bits. A plain kernel has registers to spare, so its CTAs stay and claim work items of any length.
  #fa4_tile.entry<plain = true, dim = 64, dim_v = 64, schedule = <name = "plain_64",
      rows = 192, keys = 128, persistent = true, dynamic = true, roles = #three_groups, rings = [#k, #v, #terms, #globals, #q2, #o2],
      alternatives = ["tall_64", "small_64"]>>,
  #fa4_tile.entry<alternative = true, schedule = <name = "tall_64", speed = 97,
      rows = 256, keys = 64, persistent = true, dynamic = true, overlap_items = true, roles = #four_groups, rings = #short>>,
  #fa4_tile.entry<alternative = true, schedule = <name = "small_64", speed = 73,
      rows = 128, keys = 80, persistent = true, dynamic = true, overlap_items = true,
      roles = #two_groups_holding, rings = #short>>,
  #fa4_tile.entry<planned = true, dim = 64, dim_v = 64, schedule = <name = "planned_64",
      rows = 128, keys = 128, persistent = true, dynamic = true, roles = #two_groups_planned, rings = #short>>,
  #fa4_tile.entry<key_term = false, dim = 64, dim_v = 64, schedule = <name = "general_64",
      rows = 192, keys = 128, roles = #three_groups, rings = #narrow>>,
  #fa4_tile.entry<plain = true, dim = 80, dim_v = 80, schedule = <name = "plain_80",
      rows = 128, keys = 128, persistent = true, dynamic = true, overlap_items = true,
      roles = #two_groups_holding, rings = #narrow, alternatives = ["tall_80", "small_128"]>>,
  #fa4_tile.entry<alternative = true, schedule = <name = "tall_80", speed = 112,
      rows = 192, keys = 112, persistent = true, dynamic = true, roles = #three_groups, rings = #narrow>>,
  #fa4_tile.entry<plain = true, dim = 128, dim_v = 128, schedule = <name = "plain_128",
      rows = 128, keys = 128, persistent = true, dynamic = true, overlap_items = true,
      roles = #two_groups_holding, rings = #narrow, alternatives = ["small_128"]>>,
  #fa4_tile.entry<alternative = true, schedule = <name = "small_128", speed = 90,
      rows = 128, keys = 80, persistent = true, dynamic = true, overlap_items = true,
      roles = #two_groups_holding, rings = [#k, #v, #q2, #o2]>>,
  #fa4_tile.entry<planned = true, dim = 128, dim_v = 128, schedule = <name = "planned_128",
      rows = 128, keys = 128, persistent = true, dynamic = true, roles = #two_groups_planned, rings = #narrow>>,
  #fa4_tile.entry<ragged = true, dim = 128, dim_v = 128, schedule = <name = "ragged_128",
      rows = 128, keys = 128, roles = #two_groups_ragged, rings = #narrow>>,
  #fa4_tile.entry<dim = 128, dim_v = 128, schedule = <name = "general_128",
      rows = 128, keys = 128, roles = #two_groups, rings = #narrow>>,
  #fa4_tile.entry<plain = true, masked = true, dim = 192, dim_v = 128, schedule = <name = "plain_masked_192_128",
      rows = 128, keys = 128, persistent = true, dynamic = true, roles = #two_groups, rings = #wide>>,
  #fa4_tile.entry<planned = true, dim = 192, dim_v = 128, schedule = <name = "planned_192_128",
      rows = 128, keys = 128, persistent = true, dynamic = true, roles = #two_groups_planned, rings = #wide>>,
  #fa4_tile.entry<ragged = true, dim = 192, dim_v = 128, schedule = <name = "ragged_192_128",
      rows = 128, keys = 128, roles = #two_groups_ragged, rings = #wide>>,
  #fa4_tile.entry<dim = 192, dim_v = 128, schedule = <name = "general_192_128",
      rows = 128, keys = 128, roles = #two_groups, rings = #wide>>,
  #fa4_tile.entry<plain = true, masked = true, dim = 192, dim_v = 192, schedule = <name = "plain_masked_192",
      rows = 128, keys = 96, persistent = true, dynamic = true, roles = #two_groups, rings = #wide>>,
  #fa4_tile.entry<planned = true, dim = 192, dim_v = 192, schedule = <name = "planned_192",
      rows = 128, keys = 96, persistent = true, dynamic = true, roles = #two_groups_planned, rings = #wide>>,
  #fa4_tile.entry<ragged = true, dim = 192, dim_v = 192, schedule = <name = "ragged_192",
      rows = 128, keys = 96, roles = #two_groups_ragged, rings = #wide>>,
  #fa4_tile.entry<dim = 192, dim_v = 192, schedule = <name = "general_192",
      rows = 128, keys = 96, roles = #two_groups, rings = #wide>>,
  #fa4_tile.entry<plain = true, masked = true, schedule = <name = "plain_masked",
      rows = 128, keys = 80, persistent = true, dynamic = true, roles = #two_groups, rings = #wide>>,
  // Only the widest heads gain from sharing K and V in a cluster.
  #fa4_tile.entry<plain = true, schedule = <name = "plain",
      rows = 128, keys = 80, cluster = 2, roles = #two_groups, rings = #wide>>,
  #fa4_tile.entry<planned = true, schedule = <name = "planned",
      rows = 128, keys = 80, persistent = true, dynamic = true, roles = #two_groups_planned, rings = #wide>>,
  #fa4_tile.entry<ragged = true, schedule = <name = "ragged",
      rows = 128, keys = 80, roles = #two_groups_ragged, rings = #wide>>,
  #fa4_tile.entry<schedule = <name = "general", rows = 128, keys = 80, roles = #two_groups, rings = #wide>>
]} {}

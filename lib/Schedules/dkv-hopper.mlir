// dK and dV on Hopper, with dQ unless another kernel has that.
//
// Each warpgroup owns 64 keys; `keys` counts the queries of a tile. P is computed under dP.
// dQ needs the dS of both warpgroups, so it lags, and neither waits for the other.

#ends = ["dq_scaled", "store_dv_part", "dv_out", "dk_scaled", "store_dk_part", "dk_out"]
#sums = ["p", "ds", "dv", "dq", "dk", #ends]
#compute = ["qk", "dp", "add_center", "add_lse", "add_delta", #sums]
#lagging = ["dq", "dq_scaled"]
#store = ["add_dq", "store_dv", "store_dk"]
#loader = #fa4_tile.role<name = "load", warps = 1, registers = 24, copy = tma, steps = ["k", "v", "q", "do"]>
#storer = #fa4_tile.role<name = "store", warps = 1, registers = 24, copy = tma, steps = #store>
#lse = #fa4_tile.role<name = "fetch_lse", warps = 1, registers = 24, copy = direct, steps = ["lse", "center"]>
#delta = #fa4_tile.role<name = "fetch_delta", warps = 1, registers = 24, copy = direct, steps = ["delta"]>
// A score's function or dropout needs the registers that lagging takes.
#roles = [#fa4_tile.role<name = "compute", warps = 8, registers = 240, mma = wgmma, steps = #compute>, #loader, #storer, #lse, #delta]
#plain_64 = [#fa4_tile.role<name = "compute", warps = 8, registers = 240, mma = wgmma, steps = #compute, lagging = #lagging>,
             #loader, #storer, #lse, #delta]
// S and dP take all of shared memory's bandwidth, so the LSE is read before them, and dP starts from the deltas.
#plain = [#fa4_tile.role<name = "compute", warps = 8, registers = 240, mma = wgmma, holds = ["lse"], lagging = #lagging,
                         steps = ["qk", "add_delta", "dp", "add_center", "add_lse", #sums]>,
          #loader, #storer, #lse, #delta]
// Ragged copies take more arithmetic to find.
#ragged_loader = #fa4_tile.role<name = "load", warps = 1, registers = 40, copy = tma, steps = ["k", "v", "q", "do"]>
#ragged_storer = #fa4_tile.role<name = "store", warps = 1, registers = 40, copy = tma, steps = #store>
#ragged_lse = #fa4_tile.role<name = "fetch_lse", warps = 1, registers = 40, copy = direct, steps = ["lse", "center"]>
#ragged_delta = #fa4_tile.role<name = "fetch_delta", warps = 1, registers = 40, copy = direct, steps = ["delta"]>
#ragged = [#fa4_tile.role<name = "compute", warps = 8, registers = 232, mma = wgmma, steps = #compute>,
           #ragged_loader, #ragged_storer, #ragged_lse, #ragged_delta]
#planned = [#fa4_tile.role<name = "compute", warps = 8, registers = 232, mma = wgmma, steps = #compute, lagging = #lagging>,
            #ragged_loader, #ragged_storer, #ragged_lse, #ragged_delta]
// A slope takes as many registers as P, so dP starts only once the exponentials are done.
#late = ["qk", "add_center", "add_lse", "p", "dp", "dv", "add_delta", "ds", "dq", "dk", #ends]
#sloped = [#fa4_tile.role<name = "compute", warps = 8, registers = 240, mma = wgmma, steps = #late>, #loader, #storer, #lse, #delta]
#ragged_sloped = [#fa4_tile.role<name = "compute", warps = 8, registers = 232, mma = wgmma, steps = #late>,
                  #ragged_loader, #ragged_storer, #ragged_lse, #ragged_delta]
#q = #fa4_tile.ring<members = ["q"], depth = 2>
#do = #fa4_tile.ring<members = ["do"], depth = 2>
#lses = #fa4_tile.ring<members = ["lse"], depth = 2>
#deltas = #fa4_tile.ring<members = ["delta"], depth = 2>
#ds = #fa4_tile.ring<members = ["ds"], depth = 2>
#rings = [
  #fa4_tile.ring<members = ["k", "dk_out"], depth = 1, in_place = true>,
  #fa4_tile.ring<members = ["v", "dv_out"], depth = 1, in_place = true>,
  #q, #do, #lses, #deltas, #ds,
  #fa4_tile.ring<members = ["dq_scaled"], depth = 2>]
// With slots of their own, the next item's K and V arrive while dK and dV leave.
#rings_64 = [#q, #do, #lses, #deltas, #ds]

// Above dim 128 a warpgroup has the registers for only one of the sums. The first makes P and dV, and
// passes P to the second, which makes dS and dK. Adding dQ for so few keys would take longer than its own kernel does.
#wide = [
  #fa4_tile.role<name = "value", warps = 4, registers = 232, mma = wgmma, holds = ["lse"],
                 steps = ["qk", "add_center", "add_lse", "p", "dv", "store_dv_part", "dv_out"]>,
  #fa4_tile.role<name = "key", warps = 4, registers = 232, mma = wgmma,
                 steps = ["dp", "add_delta", "ds", "dk", "dk_scaled", "store_dk_part", "dk_out"]>,
  #fa4_tile.role<name = "load", warps = 1, registers = 40, copy = tma, steps = ["k", "v", "q", "do"]>,
  #fa4_tile.role<name = "store", warps = 1, registers = 40, copy = tma, steps = ["store_dv", "store_dk"]>,
  #fa4_tile.role<name = "fetch_lse", warps = 1, registers = 40, copy = direct, steps = ["lse", "center"]>,
  #fa4_tile.role<name = "fetch_delta", warps = 1, registers = 40, copy = direct, steps = ["delta"]>]

module attributes {
  fa4_tile.entries = [
  #fa4_tile.entry<ragged = true, planned = true, amended = false, dim = 64, dim_v = 64, schedule = <name = "planned_64",
      rows = 128, keys = 128, persistent = false, roles = #planned, rings = #rings>>,
  #fa4_tile.entry<ragged = true, slope = true, amended = false, dim = 64, dim_v = 64, schedule = <name = "ragged_sloped_64",
      rows = 128, keys = 128, persistent = false, roles = #ragged_sloped, rings = #rings>>,
  #fa4_tile.entry<ragged = true, dim = 64, dim_v = 64, schedule = <name = "ragged_64",
      rows = 128, keys = 128, persistent = false, roles = #ragged, rings = #rings>>,
  #fa4_tile.entry<planned = true, amended = false, dim = 64, dim_v = 64, schedule = <name = "plain_64",
      rows = 128, keys = 128, persistent = true, dynamic = true, roles = #plain_64, rings = #rings_64>>,
  #fa4_tile.entry<slope = true, amended = false, dim = 64, dim_v = 64, schedule = <name = "sloped_64",
      rows = 128, keys = 128, persistent = true, dynamic = true, roles = #sloped, rings = #rings_64>>,
  #fa4_tile.entry<amended = false, dim = 64, dim_v = 64, schedule = <name = "persistent_64",
      rows = 128, keys = 128, persistent = true, dynamic = true, roles = #roles, rings = #rings_64>>,
  #fa4_tile.entry<dim = 64, dim_v = 64, schedule = <name = "general_64",
      rows = 128, keys = 128, persistent = false, roles = #roles, rings = #rings>>,
  #fa4_tile.entry<ragged = true, planned = true, amended = false, dim = 128, dim_v = 128, schedule = <name = "planned",
      rows = 128, keys = 64, persistent = false, roles = #planned, rings = #rings>>,
  #fa4_tile.entry<ragged = true, slope = true, amended = false, dim = 128, dim_v = 128, schedule = <name = "ragged_sloped",
      rows = 128, keys = 64, persistent = false, roles = #ragged_sloped, rings = #rings>>,
  #fa4_tile.entry<ragged = true, dim = 128, dim_v = 128, schedule = <name = "ragged",
      rows = 128, keys = 64, persistent = false, roles = #ragged, rings = #rings>>,
  #fa4_tile.entry<planned = true, amended = false, dim = 128, dim_v = 128, schedule = <name = "plain",
      rows = 128, keys = 64, persistent = false, roles = #plain, rings = #rings>>,
  #fa4_tile.entry<dim = 128, dim_v = 128, schedule = <name = "general",
      rows = 128, keys = 64, persistent = false, roles = #roles, rings = #rings>>,
  #fa4_tile.entry<plain = true, schedule = <name = "plain_wide",
      rows = 64, keys = 64, persistent = true, dynamic = true, roles = #wide, rings = #rings>>,
  #fa4_tile.entry<schedule = <name = "wide",
      rows = 64, keys = 64, persistent = false, roles = #wide, rings = #rings>>
]} {}

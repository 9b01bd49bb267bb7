// RUN: fa4-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{expected 'warps' to be from 1 to 16, got 0}}
#role = #fa4_tile.role<name = "r", warps = 0, registers = 24, steps = []>

// -----

// expected-error @below {{expected 'registers' to be a multiple of 8 from 24 to 256, got 100}}
#role = #fa4_tile.role<name = "r", warps = 1, registers = 100, steps = []>

// -----

// expected-error @below {{expected 'steps' to list names, got 1 : i64}}
#role = #fa4_tile.role<name = "r", warps = 1, registers = 24, steps = [1]>

// -----

// expected-error @below {{expected lagging step "b" to be in 'steps'}}
#role = #fa4_tile.role<name = "r", warps = 1, registers = 24, steps = ["a"], lagging = ["b"]>

// -----

// expected-error @below {{expected two or more whole warpgroups for 'ping_pong', got 4 warps}}
#role = #fa4_tile.role<name = "r", warps = 4, registers = 24, steps = [], ping_pong = true>

// -----

// expected-error @below {{expected 'members' to list names, got @k}}
#ring = #fa4_tile.ring<members = [@k], depth = 1>

// -----

// expected-error @below {{expected 'depth' to be from 1 to 16, got 0}}
#ring = #fa4_tile.ring<members = ["k"], depth = 0>

// -----

// expected-error @below {{expected 'rows' to be a multiple of 8 from 8 to 512, got 100}}
#schedule = #fa4_tile.schedule<rows = 100>

// -----

// expected-error @below {{expected 'keys' to be a multiple of 16 from 16 to 256, got 512}}
#schedule = #fa4_tile.schedule<keys = 512>

// -----

// expected-error @below {{expected 'parts' to be from 1 to 4, got 0}}
#schedule = #fa4_tile.schedule<parts = 0>

// -----

// expected-error @below {{expected 'rescale_slack' to be from 0 to 15, got 16}}
#schedule = #fa4_tile.schedule<rescale_slack = 16>

// -----

// expected-error @below {{expected 'polynomial' to be a multiple of 8 from 0 to 128, got 12}}
#schedule = #fa4_tile.schedule<polynomial = 12>

// -----

// expected-error @below {{expected 'roles' to list roles, got "load"}}
#schedule = #fa4_tile.schedule<roles = ["load"]>

// -----

// expected-error @below {{expected 'rings' to list rings, got "k"}}
#schedule = #fa4_tile.schedule<rings = ["k"]>

// -----

// expected-error @below {{expected 'turn' to be the first and last of a 'ping_pong' role's steps that it covers, got ["a", "c"]}}
#role = #fa4_tile.role<name = "r", warps = 8, registers = 64, steps = ["a", "b"], ping_pong = true, turn = ["a", "c"]>

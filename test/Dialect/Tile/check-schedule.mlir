// RUN: fa4-opt %s --pass-pipeline='builtin.module(gpu.module(fa4_tile.kernel(fa4-tile-check-schedule)))' --verify-diagnostics

!view = !fa4_tile.view<?xf32>
!rows = tensor<128xf32>
!half = tensor<128x128xf16>

#a_then_b = #fa4_tile.role<name = "r", warps = 4, registers = 24, steps = ["a", "b"]>
#b_then_a = #fa4_tile.role<name = "r", warps = 4, registers = 24, steps = ["b", "a"]>
#a_lags = #fa4_tile.role<name = "r", warps = 4, registers = 24, steps = ["b", "a"], lagging = ["a"]>
#b_lags = #fa4_tile.role<name = "r", warps = 4, registers = 24, steps = ["b", "a"], lagging = ["b"]>
#issuer = #fa4_tile.role<name = "r", warps = 1, registers = 24, steps = ["a", "b"]>
#wgmma = #fa4_tile.role<name = "r", warps = 4, registers = 24, mma = wgmma, steps = ["a"]>
#plain = #fa4_tile.schedule<roles = [#a_then_b]>

gpu.module @no_target {
  // expected-error @below {{must be in a gpu.module with one #nvvm.target}}
  fa4_tile.kernel @k() schedule #plain {}
}

gpu.module @loops [#nvvm.target<chip = "sm_90a">] {
  fa4_tile.kernel @branch() schedule #plain {
    %true = arith.constant true
    // expected-error @below {{cannot be scheduled: a kernel has one loop over tiles and no other control flow}}
    scf.if %true {}
  }

  fa4_tile.kernel @index_loop() schedule #plain {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    // expected-error @below {{must count from 0 to a 'fa4_tile.trip_count' in steps of 1}}
    scf.for %j = %c0 to %c1 step %c1 {}
  }

  fa4_tile.kernel @carried_scalar() schedule #plain {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %trips = fa4_tile.trip_count %c1
    // expected-error @below {{may carry only tiles that its body computes}}
    scf.for %j = %c0 to %trips step %c1 iter_args(%n = %c0) -> i32 : i32 {
      scf.yield %j : i32
    }
  }

  fa4_tile.kernel @carried_without_anchor() schedule #plain {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %trips = fa4_tile.trip_count %c1
    %first = fa4_tile.iota %c0 : tensor<128xi32>
    scf.for %j = %c0 to %trips step %c1 iter_args(%old = %first) -> tensor<128xi32> : i32 {
      // expected-error @below {{has no role to carry it round the loop: it depends on no anchor}}
      %new = fa4_tile.iota %j : tensor<128xi32>
      scf.yield %new : tensor<128xi32>
    }
  }

  fa4_tile.kernel @outside_items(%x: !view) schedule #plain {
    %first = fa4_tile.work_item
    %count = fa4_tile.work_count
    %grid = fa4_tile.grid_size
    // expected-error @below {{must be inside the loop over work items}}
    %a = fa4_tile.load "a" %x[%first] axis 0 : !view -> !rows
    scf.for %item = %first to %count step %grid : i32 {}
  }

  fa4_tile.kernel @scalar_of_tile() schedule #plain {
    %all = arith.constant dense<true> : tensor<128xi1>
    // expected-error @below {{cannot be scheduled: it makes a scalar of a tile}}
    %any = fa4_pipe.any %all : tensor<128xi1>
  }
}

gpu.module @roles [#nvvm.target<chip = "sm_100a">] {
  // expected-error @below {{needs a schedule with 'roles'}}
  fa4_tile.kernel @no_roles() schedule #fa4_tile.schedule<parts = 1> {}

  // expected-error @below {{the schedule lists step "b" twice}}
  fa4_tile.kernel @listed_twice() schedule #fa4_tile.schedule<roles = [#a_then_b, #b_then_a]> {}

  fa4_tile.kernel @named_twice(%x: !view) schedule #plain {
    %i = fa4_tile.work_item
    %a = fa4_tile.load "a" %x[%i] axis 0 : !view -> !rows
    // expected-error @below {{reuses the anchor name "a"}}
    fa4_tile.store "a" %a, %x[%i] axis 0 : !rows -> !view
  }

  fa4_tile.kernel @unlisted(%x: !view) schedule #plain {
    %i = fa4_tile.work_item
    // expected-error @below {{"c" is in no role of the schedule}}
    %c = fa4_tile.load "c" %x[%i] axis 0 : !view -> !rows
  }

  fa4_tile.kernel @lag_without_loop(%x: !view) schedule #fa4_tile.schedule<roles = [#a_lags]> {
    %i = fa4_tile.work_item
    // expected-error @below {{"a" cannot lag: it is not in the loop}}
    %a = fa4_tile.load "a" %x[%i] axis 0 : !view -> !rows
  }

  fa4_tile.kernel @kind_of_another_chip() schedule #fa4_tile.schedule<roles = [#wgmma]> {
    %x = arith.constant dense<1.0> : !half
    // expected-error @below {{"a" cannot run in role "r" of 4 warps on wgmma; sm_100a has tcgen05 for an issuer, mma_sync for any warps that compute}}
    %a = fa4_tile.dot "a" %x, %x : !half, !half -> tensor<128x128xf32>
  }

  fa4_tile.kernel @too_few_rows() schedule #fa4_tile.schedule<roles = [#issuer]> {
    %x = arith.constant dense<1.0> : tensor<32x32xf16>
    // expected-error @below {{"a" runs on tcgen05, which needs a multiple of 64 rows up to 128, got 32}}
    %a = fa4_tile.dot "a" %x, %x : tensor<32x32xf16>, tensor<32x32xf16> -> tensor<32x32xf32>
  }

  fa4_tile.kernel @too_many_columns() schedule #plain {
    %x = arith.constant dense<1.0> : !half
    %y = arith.constant dense<1.0> : tensor<128x512xf16>
    // expected-error @below {{"a" runs on mma_sync, which needs a multiple of 16 columns up to 256 for each of the role's 'column_warps', got 512 for 1}}
    %a = fa4_tile.dot "a" %x, %y : !half, tensor<128x512xf16> -> tensor<128x512xf32>
  }

  // expected-error @below {{the schedule names "b", which is no anchor of the kernel}}
  fa4_tile.kernel @unknown_name(%x: !view) schedule #plain {
    %i = fa4_tile.work_item
    %a = fa4_tile.load "a" %x[%i] axis 0 : !view -> !rows
  }

  fa4_tile.kernel @convert_in_issuer() schedule #fa4_tile.schedule<roles = [#issuer]> {
    %x = arith.constant dense<1.0> : tensor<128x128xf32>
    // expected-error @below {{"a" works in registers, but role "r" is an issuer}}
    %a = fa4_tile.convert "a" %x : tensor<128x128xf32> -> !half
  }

  fa4_tile.kernel @between_issuers(%x: !view) schedule #fa4_tile.schedule<roles = [#issuer]> {
    %i = fa4_tile.work_item
    %a = fa4_tile.load "a" %x[%i] axis 0 : !view -> !rows
    // expected-error @below {{has no role: it neither follows nor feeds an anchor that computes in registers}}
    %n = arith.negf %a : !rows
    fa4_tile.store "b" %n, %x[%i] axis 0 : !rows -> !view
  }
}

gpu.module @orders [#nvvm.target<chip = "sm_90a">] {
  fa4_tile.kernel @use_first(%x: !view) schedule #fa4_tile.schedule<roles = [#b_then_a]> {
    %i = fa4_tile.work_item
    %a = fa4_tile.load "a" %x[%i] axis 0 : !view -> !rows
    // expected-error @below {{the schedule runs step "b" before "a", whose result it needs, in role "r"}}
    fa4_tile.store "b" %a, %x[%i] axis 0 : !rows -> !view
  }

  // The same order is fine if the use lags.
  fa4_tile.kernel @use_lags(%x: !view) schedule #fa4_tile.schedule<roles = [#b_lags]> {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %trips = fa4_tile.trip_count %c1
    scf.for %j = %c0 to %trips step %c1 : i32 {
      %a = fa4_tile.load "a" %x[%j] axis 0 : !view -> !rows
      fa4_tile.store "b" %a, %x[%j] axis 0 : !rows -> !view
    }
  }

  fa4_tile.kernel @carried_value_lags(%x: !view) schedule #fa4_tile.schedule<roles = [#a_lags]> {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %trips = fa4_tile.trip_count %c1
    %zeros = arith.constant dense<0.0> : !rows
    scf.for %j = %c0 to %trips step %c1 iter_args(%old = %zeros) -> !rows : i32 {
      // expected-error @below {{the schedule runs step "b" before "a", whose result it needs, in role "r"}}
      fa4_tile.store "b" %old, %x[%j] axis 0 : !rows -> !view
      %a = fa4_tile.load "a" %x[%j] axis 0 : !view -> !rows
      scf.yield %a : !rows
    }
  }
}

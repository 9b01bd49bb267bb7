// RUN: fa4-opt %s --pass-pipeline='builtin.module(gpu.module(fa4_tile.kernel(fa4-specialize)))' --verify-diagnostics

!in = !fa4_tile.view<?x128xf16>
!out = !fa4_tile.view<?x128xf32>
!half = tensor<128x128xf16>
!sum = tensor<128x128xf32>

#roles = [
  #fa4_tile.role<name = "one", warps = 4, registers = 64, steps = ["factors", "scale", "store_one"]>,
  #fa4_tile.role<name = "two", warps = 4, registers = 64, steps = ["load_two", "store_two"]>,
  #fa4_tile.role<name = "issuer", warps = 1, registers = 64, steps = ["a", "ab", "copy_out"]>]

gpu.module @kernels [#nvvm.target<chip = "sm_100a">] {
  // expected-error @below {{needs a schedule with 'roles'}}
  fa4_tile.kernel @unscheduled() {}

  fa4_tile.kernel @sum_from_ones(%x: !in, %y: !out) schedule #fa4_tile.schedule<roles = #roles> {
    %c0 = arith.constant 0 : i32
    %a = fa4_tile.load "a" %x[%c0, %c0] axis 0 : !in -> !half
    %ones = arith.constant dense<1.0> : !sum
    %c1 = arith.constant 1 : i32
    %n = fa4_tile.trip_count %c1
    %sum = scf.for %j = %c0 to %n step %c1 iter_args(%acc = %ones) -> !sum : i32 {
      // expected-error @below {{accumulates in tensor memory, so the loop must carry its result from zeros back to it}}
      %next = fa4_tile.dot "ab" %a, %a plus %acc : !half, !half -> !sum
      scf.yield %next : !sum
    }
    fa4_tile.store "store_one" %sum, %y[%c0, %c0] axis 0 : !sum -> !out
  }

  fa4_tile.kernel @sum_copied_out(%x: !in, %y: !out) schedule #fa4_tile.schedule<roles = #roles> {
    %c0 = arith.constant 0 : i32
    %a = fa4_tile.load "a" %x[%c0, %c0] axis 0 : !in -> !half
    %zeros = arith.constant dense<0.0> : !sum
    %c1 = arith.constant 1 : i32
    %n = fa4_tile.trip_count %c1
    %sum = scf.for %j = %c0 to %n step %c1 iter_args(%acc = %zeros) -> !sum : i32 {
      %next = fa4_tile.dot "ab" %a, %a plus %acc : !half, !half -> !sum
      scf.yield %next : !sum
    }
    // expected-error @below {{cannot take an accumulator straight from tensor memory}}
    fa4_tile.store "copy_out" %sum, %y[%c0, %c0] axis 0 : !sum -> !out
  }

  fa4_tile.kernel @product_copied_out(%x: !in, %y: !out) schedule #fa4_tile.schedule<roles = #roles> {
    %c0 = arith.constant 0 : i32
    %a = fa4_tile.load "a" %x[%c0, %c0] axis 0 : !in -> !half
    %next = fa4_tile.dot "ab" %a, %a : !half, !half -> !sum
    // expected-error @below {{cannot take a product straight from tensor memory}}
    fa4_tile.store "copy_out" %next, %y[%c0, %c0] axis 0 : !sum -> !out
  }

  fa4_tile.kernel @product_carried(%x: !in, %y: !out) schedule #fa4_tile.schedule<roles = #roles> {
    %c0 = arith.constant 0 : i32
    %a = fa4_tile.load "a" %x[%c0, %c0] axis 0 : !in -> !half
    %zeros = arith.constant dense<0.0> : !sum
    %c1 = arith.constant 1 : i32
    %n = fa4_tile.trip_count %c1
    %sum = scf.for %j = %c0 to %n step %c1 iter_args(%acc = %zeros) -> !sum : i32 {
      // expected-error @below {{leaves its result in a channel, which a loop cannot carry}}
      %next = fa4_tile.dot "ab" %a, %a : !half, !half -> !sum
      scf.yield %next : !sum
    }
    fa4_tile.store "store_one" %sum, %y[%c0, %c0] axis 0 : !sum -> !out
  }

  fa4_tile.kernel @sum_in_another_role(%x: !in, %y: !out) schedule #fa4_tile.schedule<roles = #roles> {
    %c0 = arith.constant 0 : i32
    %a = fa4_tile.load "a" %x[%c0, %c0] axis 0 : !in -> !half
    %zeros = arith.constant dense<0.0> : !sum
    %c1 = arith.constant 1 : i32
    %n = fa4_tile.trip_count %c1
    %sum = scf.for %j = %c0 to %n step %c1 iter_args(%acc = %zeros) -> !sum : i32 {
      %factors = fa4_tile.load "factors" %y[%c0, %j] axis 0 : !out -> tensor<128xf32>
      %scaled = fa4_tile.scale_rows "scale" %acc by %factors : !sum, tensor<128xf32>
      %next = fa4_tile.dot "ab" %a, %a plus %scaled : !half, !half -> !sum
      scf.yield %next : !sum
    }
    // expected-error @below {{step "store_two" must share a role with "scale", which updates the same accumulator}}
    fa4_tile.store "store_two" %sum, %y[%c0, %c0] axis 0 : !sum -> !out
  }

  fa4_tile.kernel @scaled_sum_in_a_ring(%x: !in, %y: !out) schedule #fa4_tile.schedule<roles = #roles, rings = [#fa4_tile.ring<members = ["ab"], depth = 2>]> {
    %c0 = arith.constant 0 : i32
    %a = fa4_tile.load "a" %x[%c0, %c0] axis 0 : !in -> !half
    %zeros = arith.constant dense<0.0> : !sum
    %c1 = arith.constant 1 : i32
    %n = fa4_tile.trip_count %c1
    %sum = scf.for %j = %c0 to %n step %c1 iter_args(%acc = %zeros) -> !sum : i32 {
      %factors = fa4_tile.load "factors" %y[%c0, %j] axis 0 : !out -> tensor<128xf32>
      %scaled = fa4_tile.scale_rows "scale" %acc by %factors : !sum, tensor<128xf32>
      // expected-error @below {{"ab" is updated in place, so it cannot be in a ring}}
      %next = fa4_tile.dot "ab" %a, %a plus %scaled : !half, !half -> !sum
      scf.yield %next : !sum
    }
    fa4_tile.store "store_one" %sum, %y[%c0, %c0] axis 0 : !sum -> !out
  }

  fa4_tile.kernel @carried_by_another_role(%y: !out) schedule #fa4_tile.schedule<roles = #roles> {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %zeros = arith.constant dense<0.0> : !sum
    %n = fa4_tile.trip_count %c1
    %sum = scf.for %j = %c0 to %n step %c1 iter_args(%acc = %zeros) -> !sum : i32 {
      %factors = fa4_tile.load "factors" %y[%c0, %j] axis 0 : !out -> tensor<128xf32>
      %scaled = fa4_tile.scale_rows "scale" %acc by %factors : !sum, tensor<128xf32>
      scf.yield %scaled : !sum
    }
    // expected-error @below {{step "store_two" takes a tile that role "one" carries through the loop, so it must run in that role}}
    fa4_tile.store "store_two" %sum, %y[%c0, %c0] axis 0 : !sum -> !out
  }

  fa4_tile.kernel @constant_copied_out(%x: !in, %y: !out) schedule #fa4_tile.schedule<roles = #roles> {
    %c0 = arith.constant 0 : i32
    %zeros = arith.constant dense<0.0> : !sum
    // expected-error @below {{step "copy_out" needs operand 0 in a channel, which only the result of a step can fill}}
    fa4_tile.store "copy_out" %zeros, %y[%c0, %c0] axis 0 : !sum -> !out
  }

  fa4_tile.kernel @start_in_another_role(%x: !in, %y: !out) schedule #fa4_tile.schedule<roles = #roles> {
    %c0 = arith.constant 0 : i32
    %first = fa4_tile.load "load_two" %y[%c0, %c0] axis 0 : !out -> !sum
    %c1 = arith.constant 1 : i32
    %n = fa4_tile.trip_count %c1
    // expected-error @below {{must start from tiles that role "one" holds in registers}}
    %sum = scf.for %j = %c0 to %n step %c1 iter_args(%acc = %first) -> !sum : i32 {
      %factors = fa4_tile.load "factors" %y[%c0, %j] axis 0 : !out -> tensor<128xf32>
      %next = fa4_tile.scale_rows "scale" %acc by %factors : !sum, tensor<128xf32>
      scf.yield %next : !sum
    }
    fa4_tile.store "store_one" %sum, %y[%c0, %c0] axis 0 : !sum -> !out
  }

  fa4_tile.kernel @ring_of_two_memories(%x: !in, %y: !out) schedule #fa4_tile.schedule<roles = #roles, rings = [#fa4_tile.ring<members = ["a", "ab"], depth = 2>]> {
    %c0 = arith.constant 0 : i32
    %a = fa4_tile.load "a" %x[%c0, %c0] axis 0 : !in -> !half
    // expected-error @below {{channel 'ab': cannot share a ring with 'a', which is in another memory or loop}}
    %next = fa4_tile.dot "ab" %a, %a : !half, !half -> !sum
    fa4_tile.store "store_one" %next, %y[%c0, %c0] axis 0 : !sum -> !out
  }

  // expected-error @below {{the schedule puts 'a' in a ring twice}}
  fa4_tile.kernel @twice_in_a_ring(%x: !in, %y: !out) schedule #fa4_tile.schedule<roles = #roles, rings = [#fa4_tile.ring<members = ["a", "a"], depth = 2>]> {
    %c0 = arith.constant 0 : i32
    %a = fa4_tile.load "a" %x[%c0, %c0] axis 0 : !in -> !half
    %next = fa4_tile.dot "ab" %a, %a : !half, !half -> !sum
    fa4_tile.store "store_one" %next, %y[%c0, %c0] axis 0 : !sum -> !out
  }

  fa4_tile.kernel @narrow_channel(%x: !in, %y: !out) schedule #fa4_tile.schedule<roles = #roles> {
    %c0 = arith.constant 0 : i32
    // expected-error @below {{channel 'a': expected a multiple of 8 rows}}
    %a = fa4_tile.load "a" %x[%c0, %c0] axis 0 : !in -> tensor<4x128xf16>
    fa4_tile.store "copy_out" %a, %x[%c0, %c0] axis 0 : tensor<4x128xf16> -> !in
  }
}

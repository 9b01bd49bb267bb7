// Test 2 of the design: a tiled matmul, written by hand, goes through the same passes as
// attention and runs on each kind of MMA. Only its schedule differs between them.

// DEFINE: %{chip} =
// DEFINE: %{schedule} =
// DEFINE: %{run} = sed -e 's/CHIP/%{chip}/' -e 's/SCHEDULE/%{schedule}/' %s > %t.mlir && \
// DEFINE:   env FA4_SIM_SMS=2 %python %S/Inputs/products.py %{chip} %t.mlir 1x8x8 300x456x264 129x64x136

// REDEFINE: %{chip} = sm_100a
// REDEFINE: %{schedule} = roles = #blackwell, rings = [#ab]
// RUN: %{run}
// REDEFINE: %{schedule} = persistent = true, roles = #blackwell, rings = [#ab, #two_sums]
// RUN: %{run}
// REDEFINE: %{schedule} = cluster = 2, roles = #blackwell, rings = [#ab]
// RUN: %{run}

// REDEFINE: %{schedule} = roles = #mma_sync, rings = [#ab]
// RUN: %{run}
// REDEFINE: %{schedule} = roles = #tcgen05_cp_async, rings = [#ab]
// RUN: %{run}

// REDEFINE: %{chip} = sm_90a
// REDEFINE: %{schedule} = persistent = true, roles = #mma_sync, rings = [#ab]
// RUN: %{run}
// REDEFINE: %{schedule} = swap_ab = ["ab"], roles = #swapped, rings = [#ab2]
// RUN: %{run}
// REDEFINE: %{schedule} = roles = #hopper, rings = [#ab]
// RUN: %{run}
// REDEFINE: %{schedule} = persistent = true, roles = #hopper, rings = [#ab]
// RUN: %{run}
// REDEFINE: %{schedule} = persistent = true, dynamic = true, roles = #hopper, rings = [#ab]
// RUN: %{run}
// REDEFINE: %{schedule} = cluster = 2, roles = #hopper, rings = [#ab]
// RUN: %{run}

#load = #fa4_tile.role<name = "load", warps = 1, registers = 40, copy = tma, steps = ["a", "b"]>
#store = #fa4_tile.role<name = "store", warps = 1, registers = 40, copy = tma, steps = ["store"]>
#blackwell = [
  #fa4_tile.role<name = "epilogue", warps = 4, registers = 128, steps = ["c"]>,
  #fa4_tile.role<name = "mma", warps = 1, registers = 40, mma = tcgen05, steps = ["ab"]>, #load, #store]
#hopper = [
  #fa4_tile.role<name = "compute", warps = 8, registers = 200, mma = wgmma, steps = ["ab", "c"]>, #load, #store]
// A grid of 2 x 2 warps, each with 64 x 64 of the result.
#mma_sync = [
  #fa4_tile.role<name = "compute", warps = 4, column_warps = 2, registers = 200, mma = mma_sync, steps = ["ab", "c"]>,
  #load, #store]
#tcgen05_cp_async = [
  #fa4_tile.role<name = "epilogue", warps = 4, registers = 128, steps = ["c"]>,
  #fa4_tile.role<name = "load", warps = 2, registers = 128, copy = cp_async, steps = ["a", "b"]>,
  #fa4_tile.role<name = "mma", warps = 1, registers = 128, mma = tcgen05, steps = ["ab"]>,
  #fa4_tile.role<name = "store", warps = 1, registers = 128, copy = tma, steps = ["store"]>]
#swapped = [
  #fa4_tile.role<name = "compute", warps = 8, registers = 200, mma = wgmma, steps = ["ab", "ab_transposed", "ab_sum", "c"]>,
  #load, #store]
#ab2 = #fa4_tile.ring<members = ["a", "b"], depth = 2>
#ab = #fa4_tile.ring<members = ["a", "b"], depth = 5>
// One work item's sum is read while the next one's builds up.
#two_sums = #fa4_tile.ring<members = ["ab"], depth = 2>

!matrix = tensor<?x?xf16>
!view = !fa4_tile.view<?x?xf16>
!sum = tensor<128x128xf32>

gpu.module @fa4_kernels [#nvvm.target<chip = "CHIP", features = "+ptx88">] {
  fa4_tile.kernel @matmul(%a: !view, %b: !view, %c: !view) schedule #fa4_tile.schedule<SCHEDULE> {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %c64 = arith.constant 64 : i32
    %c128 = arith.constant 128 : i32
    %k = fa4_tile.extent %a axis 1 : !view
    %n = fa4_tile.extent %b axis 1 : !view

    %item = fa4_tile.work_item
    %across = arith.ceildivui %n, %c128 : i32
    %i = arith.divui %item, %across : i32
    %j = arith.remui %item, %across : i32
    %row = arith.muli %i, %c128 : i32
    %column = arith.muli %j, %c128 : i32

    %steps = arith.ceildivui %k, %c64 : i32
    %trips = fa4_tile.trip_count %steps
    %zeros = arith.constant dense<0.0> : !sum
    %sum = scf.for %step = %c0 to %trips step %c1 iter_args(%acc = %zeros) -> !sum : i32 {
      %depth = arith.muli %step, %c64 : i32
      %lhs = fa4_tile.load "a" %a[%row, %depth] axis 0 : !view -> tensor<128x64xf16>
      %rhs = fa4_tile.load "b" %b[%depth, %column] axis 0 : !view -> tensor<64x128xf16>
      %next = fa4_tile.dot "ab" %lhs, %rhs plus %acc : tensor<128x64xf16>, tensor<64x128xf16> -> !sum
      scf.yield %next : !sum
    }
    %narrow = fa4_tile.convert "c" %sum : !sum -> tensor<128x128xf16>
    fa4_tile.store "store" %narrow, %c[%row, %column] axis 0 : tensor<128x128xf16> -> !view
  }
}

func.func @matmul(%a: !matrix, %b: !matrix) -> !matrix {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c128 = arith.constant 128 : index
  %m = tensor.dim %a, %c0 : !matrix
  %n = tensor.dim %b, %c1 : !matrix
  %down = arith.ceildivui %m, %c128 : index
  %across = arith.ceildivui %n, %c128 : index
  %items = arith.muli %down, %across : index
  %empty = tensor.empty(%m, %n) : !matrix
  %c = fa4_host.launch @fa4_kernels::@matmul items(%items)
      ins(%a, %b : !matrix, !matrix) outs(%empty : !matrix)
  return %c : !matrix
}

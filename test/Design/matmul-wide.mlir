// Test 2 of the design, for a result of 64 x 512 that two warpgroups share. Both factors are
// subviews of the tiles that are loaded, as V is of K in latent attention.

// DEFINE: %{chip} =
// DEFINE: %{roles} =
// DEFINE: %{run} = sed -e 's/CHIP/%{chip}/' -e 's/SCHEDULE/roles = [%{roles}, #load, #store], rings = [#a, #b]/' %s > %t.mlir && \
// DEFINE:   fa4-opt %t.mlir --compile-to=pipe | FileCheck %s && \
// DEFINE:   %python %S/Inputs/products.py %{chip} %t.mlir 1x8x8 70x200x776

// CHECK-NOT:     fa4_tile.slice
// CHECK-COUNT-2: fa4_pipe.subview

// REDEFINE: %{chip} = sm_90a
// REDEFINE: %{roles} = #wgmma
// RUN: %{run}
// REDEFINE: %{roles} = #mma_sync
// RUN: %{run}
// REDEFINE: %{chip} = sm_100a
// RUN: %{run}
// REDEFINE: %{roles} = #epilogue, #tcgen05
// RUN: %{run}

#wgmma = #fa4_tile.role<name = "compute", warps = 8, column_warps = 2, registers = 200, mma = wgmma, steps = ["ab", "c"]>
#mma_sync = #fa4_tile.role<name = "compute", warps = 8, column_warps = 2, registers = 200, mma = mma_sync, steps = ["ab", "c"]>
#epilogue = #fa4_tile.role<name = "epilogue", warps = 8, column_warps = 2, registers = 128, steps = ["c"]>
#tcgen05 = #fa4_tile.role<name = "mma", warps = 1, registers = 40, mma = tcgen05, steps = ["ab"]>
#load = #fa4_tile.role<name = "load", warps = 1, registers = 40, copy = tma, steps = ["a", "b"]>
#store = #fa4_tile.role<name = "store", warps = 1, registers = 40, copy = tma, steps = ["store"]>
#a = #fa4_tile.ring<members = ["a"], depth = 2>
#b = #fa4_tile.ring<members = ["b"], depth = 1>

!matrix = tensor<?x?xf16>
!view = !fa4_tile.view<?x?xf16>
!sum = tensor<64x512xf32>

gpu.module @fa4_kernels [#nvvm.target<chip = "CHIP", features = "+ptx88">] {
  fa4_tile.kernel @matmul(%a: !view, %b: !view, %c: !view) schedule #fa4_tile.schedule<SCHEDULE> {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %c64 = arith.constant 64 : i32
    %c512 = arith.constant 512 : i32
    %k = fa4_tile.extent %a axis 1 : !view
    %n = fa4_tile.extent %b axis 1 : !view

    %item = fa4_tile.work_item
    %across = arith.ceildivui %n, %c512 : i32
    %i = arith.divui %item, %across : i32
    %j = arith.remui %item, %across : i32
    %row = arith.muli %i, %c64 : i32
    %column = arith.muli %j, %c512 : i32

    %steps = arith.ceildivui %k, %c64 : i32
    %trips = fa4_tile.trip_count %steps
    %zeros = arith.constant dense<0.0> : !sum
    %sum = scf.for %step = %c0 to %trips step %c1 iter_args(%acc = %zeros) -> !sum : i32 {
      %depth = arith.muli %step, %c64 : i32
      // Each tile is loaded with 64 columns too many, ahead of those that count.
      %earlier = arith.subi %depth, %c64 : i32
      %left = arith.subi %column, %c64 : i32
      %wide_lhs = fa4_tile.load "a" %a[%row, %earlier] axis 0 : !view -> tensor<64x128xf16>
      %wide_rhs = fa4_tile.load "b" %b[%depth, %left] axis 0 : !view -> tensor<64x576xf16>
      %lhs = fa4_tile.slice %wide_lhs column 64 : tensor<64x128xf16> -> tensor<64x64xf16>
      %rhs = fa4_tile.slice %wide_rhs column 64 : tensor<64x576xf16> -> tensor<64x512xf16>
      %next = fa4_tile.dot "ab" %lhs, %rhs plus %acc : tensor<64x64xf16>, tensor<64x512xf16> -> !sum
      scf.yield %next : !sum
    }
    %narrow = fa4_tile.convert "c" %sum : !sum -> tensor<64x512xf16>
    fa4_tile.store "store" %narrow, %c[%row, %column] axis 0 : tensor<64x512xf16> -> !view
  }
}

func.func @matmul(%a: !matrix, %b: !matrix) -> !matrix {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %c512 = arith.constant 512 : index
  %m = tensor.dim %a, %c0 : !matrix
  %n = tensor.dim %b, %c1 : !matrix
  %down = arith.ceildivui %m, %c64 : index
  %across = arith.ceildivui %n, %c512 : index
  %items = arith.muli %down, %across : index
  %empty = tensor.empty(%m, %n) : !matrix
  %c = fa4_host.launch @fa4_kernels::@matmul items(%items)
      ins(%a, %b : !matrix, !matrix) outs(%empty : !matrix)
  return %c : !matrix
}

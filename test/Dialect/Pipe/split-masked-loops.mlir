// RUN: fa4-opt %s --fa4-pipe-split-masked-loops | FileCheck %s

!view = !fa4_tile.view<?x64xf32>
!tile = tensor<128x64xf32>

// Row 0 sees 5 + 16 j columns, which is all 64 from j = 4 on.
// CHECK-LABEL: @growing
// CHECK-DAG:  %[[C0:.+]] = arith.constant 0 : i32
// CHECK-DAG:  %[[C4:.+]] = arith.constant 4 : i32
// CHECK-DAG:  %[[N:.+]] = fa4_tile.work_count
// CHECK:      %[[POINT:.+]] = fa4_pipe.split_point %[[C4]] in[%[[C0]], %[[N]]]
// CHECK-NEXT: %[[MASKED:.+]] = scf.for %{{.+}} = %[[C0]] to %[[POINT]]
// CHECK:        fa4_tile.prefix_mask
// CHECK:        arith.select
// CHECK:      scf.for %{{.+}} = %[[POINT]] to %[[N]] step %{{.+}} iter_args(%[[OLD:.+]] = %[[MASKED]])
// CHECK-NEXT:   %[[X:.+]] = fa4_tile.load
// CHECK-NEXT:   arith.addf %[[OLD]], %[[X]]
fa4_tile.kernel @growing(%v: !view) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c5 = arith.constant 5 : i32
  %c16 = arith.constant 16 : i32
  %n = fa4_tile.work_count
  %zeros = arith.constant dense<0.0> : !tile
  %sum = scf.for %j = %c0 to %n step %c1 iter_args(%old = %zeros) -> !tile : i32 {
    %gained = arith.muli %j, %c16 : i32
    %first = arith.addi %gained, %c5 : i32
    %lengths = fa4_tile.iota %first : tensor<128xi32>
    %mask = fa4_tile.prefix_mask %lengths : tensor<128xi32> -> tensor<128x64xi1>
    %x = fa4_tile.load "x" %v[%j, %c0] axis 0 : !view -> !tile
    %seen = arith.select %mask, %x, %zeros : tensor<128x64xi1>, !tile
    %new = arith.addf %old, %seen : !tile
    scf.yield %new : !tile
  }
  fa4_tile.store "y" %sum, %v[%c0, %c0] axis 0 : !tile -> !view
}

// CHECK-LABEL: @shrinking
// CHECK-NOT: split_point
// CHECK:     arith.select
fa4_tile.kernel @shrinking(%v: !view) {
  %c1 = arith.constant 1 : i32
  %n = fa4_tile.work_count
  %zeros = arith.constant dense<0.0> : !tile
  scf.for %j = %c1 to %n step %c1 : i32 {
    %left = arith.subi %n, %j : i32
    %lengths = fa4_tile.broadcast %left : i32 -> tensor<128xi32>
    %mask = fa4_tile.prefix_mask %lengths : tensor<128xi32> -> tensor<128x64xi1>
    %x = fa4_tile.load "x" %v[%j, %j] axis 0 : !view -> !tile
    %seen = arith.select %mask, %x, %zeros : tensor<128x64xi1>, !tile
    fa4_tile.store "y" %seen, %v[%j, %j] axis 0 : !tile -> !view
  }
}

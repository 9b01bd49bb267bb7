// RUN: fa4-opt %s --fa4-pipe-split-masked-loops | FileCheck %s --check-prefixes=CHECK,PEELED
// RUN: sed 's/start = arith.constant 1/start = arith.constant 0/' %s \
// RUN:   | fa4-opt --fa4-pipe-split-masked-loops | FileCheck %s --check-prefixes=CHECK,WHOLE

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

// Tiles go from last to first, and only the last can be ragged.
// CHECK-LABEL: @ragged
// PEELED-NOT: {{split_point|prefix_mask}}
// WHOLE:      split_point
// WHOLE:      prefix_mask
fa4_tile.kernel @ragged(%v: !view) {
  %start = arith.constant 1 : i32
  %c1 = arith.constant 1 : i32
  %c63 = arith.constant 63 : i32
  %c64 = arith.constant 64 : i32
  %keys = fa4_tile.extent %v axis 0 : !view
  %padded = arith.addi %keys, %c63 : i32
  %tiles = arith.divui %padded, %c64 : i32
  %n = fa4_tile.trip_count %tiles
  %last = arith.subi %n, %c1 : i32
  %zeros = arith.constant dense<0.0> : !tile
  scf.for %j = %start to %n step %c1 : i32 {
    %tile = arith.subi %last, %j : i32
    %key = arith.muli %tile, %c64 : i32
    %left = arith.subi %keys, %key : i32
    %lengths = fa4_tile.broadcast %left : i32 -> tensor<128xi32>
    %mask = fa4_tile.prefix_mask %lengths : tensor<128xi32> -> tensor<128x64xi1>
    %x = fa4_tile.load "x" %v[%j, %j] axis 0 : !view -> !tile
    %seen = arith.select %mask, %x, %zeros : tensor<128x64xi1>, !tile
    fa4_tile.store "y" %seen, %v[%j, %j] axis 0 : !tile -> !view
  }
}

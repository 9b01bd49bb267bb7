// RUN: fa4-opt %s --fa4-pipe-split-masked-loops | FileCheck %s --check-prefixes=CHECK,PEELED
// RUN: sed 's/start = arith.constant 1/start = arith.constant 0/' %s \
// RUN:   | fa4-opt --fa4-pipe-split-masked-loops | FileCheck %s --check-prefixes=CHECK,WHOLE

!view = !fa4_tile.view<?x64xf32>
!tile = tensor<128x64xf32>
!flags = tensor<128x64xi1>

// CHECK-LABEL: @first_four
// CHECK-DAG:  %[[C0:.+]] = arith.constant 0 : i32
// CHECK-DAG:  %[[C4:.+]] = arith.constant 4 : i32
// CHECK-DAG:  %[[N:.+]] = fa4_tile.work_count
// CHECK:      %[[POINT:.+]] = fa4_pipe.split_point %[[C4]] in[%[[C0]], %[[N]]]
// CHECK-NEXT: %[[MASKED:.+]] = scf.for %{{.+}} = %[[C0]] to %[[POINT]]
// CHECK:        fa4_tile.prefix_mask
// CHECK:        fa4_tile.mask
// CHECK:      scf.for %{{.+}} = %[[POINT]] to %[[N]] step %{{.+}} iter_args(%[[OLD:.+]] = %[[MASKED]])
// CHECK-NEXT:   %[[X:.+]] = fa4_tile.load
// CHECK-NEXT:   arith.addf %[[OLD]], %[[X]]
fa4_tile.kernel @first_four(%v: !view) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c4 = arith.constant 4 : i32
  %n = fa4_tile.work_count
  %zeros = arith.constant dense<0.0> : !tile
  %sum = scf.for %j = %c0 to %n step %c1 iter_args(%old = %zeros) -> !tile : i32 {
    %lengths = fa4_tile.iota %j : tensor<128xi32>
    %keep = fa4_tile.prefix_mask %lengths : tensor<128xi32> -> !flags
    %x = fa4_tile.load "x" %v[%j, %c0] axis 0 : !view -> !tile
    %pending = arith.subi %c4, %j : i32
    %seen = fa4_tile.mask %x, %keep pending %pending : !tile, !flags
    %new = arith.addf %old, %seen : !tile
    scf.yield %new : !tile
  }
  fa4_tile.store "y" %sum, %v[%c0, %c0] axis 0 : !tile -> !view
}

// CHECK-LABEL: @after_four
// CHECK-DAG:  %[[C4:.+]] = arith.constant 4 : i32
// CHECK:      %[[POINT:.+]] = fa4_pipe.split_point %[[C4]]
// CHECK-NEXT: scf.for {{.*}} to %[[POINT]]
// CHECK-NOT:    mask
// CHECK:      scf.for %{{.+}} = %[[POINT]] to
// CHECK:        fa4_tile.mask
fa4_tile.kernel @after_four(%v: !view) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c3 = arith.constant 3 : i32
  %n = fa4_tile.work_count
  scf.for %j = %c0 to %n step %c1 : i32 {
    %lengths = fa4_tile.iota %j : tensor<128xi32>
    %keep = fa4_tile.prefix_mask %lengths : tensor<128xi32> -> !flags
    %x = fa4_tile.load "x" %v[%j, %j] axis 0 : !view -> !tile
    %pending = arith.subi %j, %c3 : i32
    %seen = fa4_tile.mask %x, %keep pending %pending : !tile, !flags
    fa4_tile.store "y" %seen, %v[%j, %j] axis 0 : !tile -> !view
  }
}

// CHECK-LABEL: @always_pending
// CHECK-NOT: split_point
// CHECK:     fa4_tile.mask
fa4_tile.kernel @always_pending(%v: !view) {
  %c1 = arith.constant 1 : i32
  %n = fa4_tile.work_count
  scf.for %j = %c1 to %n step %c1 : i32 {
    %lengths = fa4_tile.iota %j : tensor<128xi32>
    %keep = fa4_tile.prefix_mask %lengths : tensor<128xi32> -> !flags
    %x = fa4_tile.load "x" %v[%j, %j] axis 0 : !view -> !tile
    %seen = fa4_tile.mask %x, %keep pending %n : !tile, !flags
    fa4_tile.store "y" %seen, %v[%j, %j] axis 0 : !tile -> !view
  }
}

// At most iteration 0 needs the mask.
// CHECK-LABEL: @ragged
// PEELED-NOT: {{split_point|prefix_mask}}
// WHOLE:      split_point
// WHOLE:      prefix_mask
fa4_tile.kernel @ragged(%v: !view) {
  %start = arith.constant 1 : i32
  %c1 = arith.constant 1 : i32
  %n = fa4_tile.work_count
  %keys = fa4_tile.extent %v axis 0 : !view
  %masked = arith.minsi %keys, %c1 : i32
  scf.for %j = %start to %n step %c1 : i32 {
    %lengths = fa4_tile.broadcast %keys : i32 -> tensor<128xi32>
    %keep = fa4_tile.prefix_mask %lengths : tensor<128xi32> -> !flags
    %x = fa4_tile.load "x" %v[%j, %j] axis 0 : !view -> !tile
    %pending = arith.subi %masked, %j : i32
    %seen = fa4_tile.mask %x, %keep pending %pending : !tile, !flags
    fa4_tile.store "y" %seen, %v[%j, %j] axis 0 : !tile -> !view
  }
}

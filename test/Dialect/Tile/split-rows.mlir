// RUN: fa4-opt %s --fa4-tile-split-rows --mlir-print-local-scope | FileCheck %s

!view = !fa4_tile.view<?x64xf16>
!sum = tensor<256x64xf32>

// CHECK-LABEL: @product
// CHECK-SAME: ) {
// CHECK-DAG:  %[[C128:.+]] = arith.constant 128 : i32
// CHECK-DAG:  %[[ROW:.+]] = fa4_tile.work_item
fa4_tile.kernel @product(%x: !view, %y: !view) schedule #fa4_tile.schedule<parts = 2> {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %row = fa4_tile.work_item
  %trips = fa4_tile.trip_count %row
  // CHECK: %[[A0:.+]] = fa4_tile.load "a0" %{{.+}}[%[[ROW]], %{{.+}} -> tensor<128x64xf16>
  // CHECK: %[[NEXT:.+]] = arith.addi %[[ROW]], %[[C128]]
  // CHECK: %[[A1:.+]] = fa4_tile.load "a1" %{{.+}}[%[[NEXT]], %{{.+}} -> tensor<128x64xf16>
  %a = fa4_tile.load "a" %x[%row, %c0] axis 0 : !view -> tensor<256x64xf16>
  %zeros = arith.constant dense<0.0> : !sum

  // The right operand is loaded once for both parts.
  // CHECK:      %[[SUM:.+]]:2 = scf.for {{.*}} iter_args(%[[ACC0:.+]] = %{{.+}}, %[[ACC1:.+]] = %{{.+}}) ->
  // CHECK-NEXT:   %[[B:.+]] = fa4_tile.load "b" {{.*}} -> tensor<64x64xf16>
  // CHECK-NEXT:   %[[D0:.+]] = fa4_tile.dot "ab0" %[[A0]], %[[B]] plus %[[ACC0]]
  // CHECK-NEXT:   %[[D1:.+]] = fa4_tile.dot "ab1" %[[A1]], %[[B]] plus %[[ACC1]]
  // CHECK-NEXT:   scf.yield %[[D0]], %[[D1]]
  %sum = scf.for %j = %c0 to %trips step %c1 iter_args(%acc = %zeros) -> !sum : i32 {
    %b = fa4_tile.load "b" %x[%j, %c0] axis 0 : !view -> tensor<64x64xf16>
    %next = fa4_tile.dot "ab" %a, %b plus %acc : tensor<256x64xf16>, tensor<64x64xf16> -> !sum
    scf.yield %next : !sum
  }
  // CHECK: %[[C0:.+]] = fa4_tile.convert %[[SUM]]#0
  // CHECK: %[[C1:.+]] = fa4_tile.convert %[[SUM]]#1
  // CHECK: fa4_tile.store "c0" %[[C0]], %{{.+}}[%[[ROW]],
  // CHECK: fa4_tile.store "c1" %[[C1]], %{{.+}}[%[[NEXT]],
  %c = fa4_tile.convert %sum : !sum -> tensor<256x64xf16>
  fa4_tile.store "c" %c, %y[%row, %c0] axis 0 : tensor<256x64xf16> -> !view
}

// CHECK-LABEL: @iota
// CHECK-DAG: %[[C10:.+]] = arith.constant 10 : i32
// CHECK-DAG: %[[C74:.+]] = arith.constant 74 : i32
// CHECK:     fa4_tile.iota %[[C10]] : tensor<64xi32>
// CHECK:     fa4_tile.iota %[[C74]] : tensor<64xi32>
fa4_tile.kernel @iota(%y: !fa4_tile.view<?xi32>) schedule #fa4_tile.schedule<parts = 2> {
  %c10 = arith.constant 10 : i32
  %rows = fa4_tile.iota %c10 : tensor<128xi32>
  fa4_tile.store "y" %rows, %y[%c10] axis 0 : tensor<128xi32> -> !fa4_tile.view<?xi32>
}

// Later parts have fewer valid rows left.
// CHECK-LABEL: @valid
// CHECK-DAG: %[[C64:.+]] = arith.constant 64 : i32
// CHECK-DAG: %[[N:.+]] = fa4_tile.work_count
// CHECK:     fa4_tile.load "a0" {{.*}} valid %[[N]] :
// CHECK:     %[[LEFT:.+]] = arith.subi %[[N]], %[[C64]]
// CHECK:     fa4_tile.load "a1" {{.*}} valid %[[LEFT]] :
// CHECK:     fa4_tile.store "b0" {{.*}} valid %[[N]] :
// CHECK:     fa4_tile.store "b1" {{.*}} valid %[[LEFT]] :
fa4_tile.kernel @valid(%x: !view, %y: !view) schedule #fa4_tile.schedule<parts = 2> {
  %i = fa4_tile.work_item
  %n = fa4_tile.work_count
  %a = fa4_tile.load "a" %x[%i, %i] axis 0 valid %n : !view -> tensor<128x64xf16>
  fa4_tile.store "b" %a, %y[%i, %i] axis 0 valid %n : tensor<128x64xf16> -> !view
}

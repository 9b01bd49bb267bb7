// RUN: fa4-opt %s --fa4-tile-emulate-exp2 --mlir-print-local-scope | FileCheck %s

// A quarter of 8 groups is 2, one in the middle of each half.
// CHECK-LABEL: @quarter() {
fa4_tile.kernel @quarter() schedule #fa4_tile.schedule<polynomial = 32> {
  // CHECK-NEXT: %[[X:.+]] = arith.constant
  // CHECK-NEXT: %[[FAST:.+]] = math.exp2 %[[X]]
  // CHECK-NEXT: %[[POLY:.+]] = fa4_tile.exp2_polynomial %[[X]]
  // CHECK-NEXT: %[[P:.+]] = fa4_tile.blend %[[FAST]], %[[POLY]] [2, 6]
  // CHECK-NEXT: arith.negf %[[P]]
  // CHECK-NEXT: fa4_tile.reduce kind max_or_nan
  %x = arith.constant dense<1.0> : tensor<128x64xf32>
  %p = math.exp2 %x : tensor<128x64xf32>
  %n = arith.negf %p : tensor<128x64xf32>
  %max = fa4_tile.reduce kind max %x : tensor<128x64xf32> -> tensor<128xf32>
}

// CHECK-LABEL: @left_alone
// CHECK-NOT: exp2_polynomial
fa4_tile.kernel @left_alone() schedule #fa4_tile.schedule<polynomial = 32> {
  %rows = arith.constant dense<1.0> : tensor<128xf32>
  %narrow = arith.constant dense<1.0> : tensor<128x16xf32>
  %half = arith.constant dense<1.0> : tensor<128x64xf16>
  %0 = math.exp2 %rows : tensor<128xf32>
  %1 = math.exp2 %narrow : tensor<128x16xf32>
  %2 = math.exp2 %half : tensor<128x64xf16>
}

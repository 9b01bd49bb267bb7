// RUN: fa4-opt %s --fa4-tile-fold-slices | fa4-opt | FileCheck %s --implicit-check-not=fa4_tile.slice

!view = !fa4_tile.view<?x?xf16>

// CHECK:      %[[A:.+]] = fa4_tile.load "a"
// CHECK:      %[[B:.+]] = fa4_tile.load "b"
// CHECK-NEXT: fa4_tile.dot "ab" %[[A]], %[[B]] {lhs_columns = array<i64: 48, 16>, rhs_columns = array<i64: 0, 512>}
fa4_tile.kernel @parts(%x: !view) {
  %c0 = arith.constant 0 : i32
  %a = fa4_tile.load "a" %x[%c0, %c0] axis 0 : !view -> tensor<64x64xf16>
  %b = fa4_tile.load "b" %x[%c0, %c0] axis 0 : !view -> tensor<16x576xf16>
  %half = fa4_tile.slice %a column 32 : tensor<64x64xf16> -> tensor<64x32xf16>
  %lhs = fa4_tile.slice %half column 16 : tensor<64x32xf16> -> tensor<64x16xf16>
  %rhs = fa4_tile.slice %b column 0 : tensor<16x576xf16> -> tensor<16x512xf16>
  %c = fa4_tile.dot "ab" %lhs, %rhs : tensor<64x16xf16>, tensor<16x512xf16> -> tensor<64x512xf32>
}

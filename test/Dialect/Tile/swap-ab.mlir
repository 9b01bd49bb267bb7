// RUN: fa4-opt %s --fa4-tile-swap-ab --split-input-file --verify-diagnostics | FileCheck %s

!view = !fa4_tile.view<?x?xf16>
!sum = tensor<16x64xf32>

// CHECK-LABEL: @attention(%{{.*}}) {
// CHECK-DAG:  %[[Q:.+]] = fa4_tile.load "q"
// CHECK-DAG:  %[[K:.+]] = fa4_tile.load "k"
// CHECK:      %[[ST:.+]] = fa4_tile.dot "qk" %[[K]], %[[Q]] transposed : {{.*}} -> tensor<128x16xf32>
// CHECK-NEXT: %[[S:.+]] = fa4_tile.transpose "qk_transposed" %[[ST]]
// CHECK-NEXT: %[[P:.+]] = fa4_tile.convert "p" %[[S]]
// CHECK:      %[[OT:.+]] = fa4_tile.dot "pv" %[[K]] transposed, %[[P]] transposed : {{.*}} -> tensor<64x16xf32>
// CHECK-NEXT: %[[O:.+]] = fa4_tile.transpose "pv_transposed" %[[OT]]
// CHECK-NEXT: %[[NEXT:.+]] = fa4_tile.scale_rows "rescale" %{{.*}} by %{{[a-z_0-9]+}} plus %[[O]]
// CHECK-NEXT: fa4_tile.store "store" %[[NEXT]]
fa4_tile.kernel @attention(%x: !view, %y: !fa4_tile.view<?x?xf32>) schedule #fa4_tile.schedule<swap_ab = ["qk", "pv"]> {
  %c0 = arith.constant 0 : i32
  %old = arith.constant dense<1.0> : !sum
  %decay = arith.constant dense<0.5> : tensor<16xf32>
  %q = fa4_tile.load "q" %x[%c0, %c0] axis 0 : !view -> tensor<16x64xf16>
  %k = fa4_tile.load "k" %x[%c0, %c0] axis 0 : !view -> tensor<128x64xf16>
  %s = fa4_tile.dot "qk" %q, %k transposed : tensor<16x64xf16>, tensor<128x64xf16> -> tensor<16x128xf32>
  %p = fa4_tile.convert "p" %s : tensor<16x128xf32> -> tensor<16x128xf16>
  %acc = fa4_tile.scale_rows "rescale" %old by %decay mostly_ones : !sum, tensor<16xf32>
  %o = fa4_tile.dot "pv" %p, %k plus %acc : tensor<16x128xf16>, tensor<128x64xf16> -> !sum
  fa4_tile.store "store" %o, %y[%c0, %c0] axis 0 : !sum -> !fa4_tile.view<?x?xf32>
}

// -----

// expected-error @below {{expected 'swap_ab' to list each dot at most once, and nothing else, got "max"}}
fa4_tile.kernel @no_such_dot() schedule #fa4_tile.schedule<swap_ab = ["max"]> {
}

// -----

!view = !fa4_tile.view<?x?xf16>
fa4_tile.kernel @eight_rows(%x: !view) schedule #fa4_tile.schedule<swap_ab = ["qk"]> {
  %c0 = arith.constant 0 : i32
  %q = fa4_tile.load "q" %x[%c0, %c0] axis 0 : !view -> tensor<8x64xf16>
  %k = fa4_tile.load "k" %x[%c0, %c0] axis 0 : !view -> tensor<64x64xf16>
  // expected-error @below {{"qk" cannot be swapped: that needs a multiple of 16 rows}}
  %s = fa4_tile.dot "qk" %q, %k transposed : tensor<8x64xf16>, tensor<64x64xf16> -> tensor<8x64xf32>
}

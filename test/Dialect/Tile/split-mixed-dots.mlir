// RUN: fa4-opt %s --fa4-tile-split-mixed-dots --split-input-file --verify-diagnostics | FileCheck %s

!half = tensor<64x32xf16>
!brain = tensor<32x32xbf16>
!f32 = tensor<64x32xf32>

// CHECK-LABEL: @attention
// CHECK:      %[[Q:.+]] = fa4_tile.load "q_codes"
// CHECK-NEXT: %[[WIDE:.+]] = fa4_tile.split "q_wide" %[[Q]] : tensor<64x32xf16> -> tensor<64x64xbf16>
// CHECK-NEXT: %[[K:.+]] = fa4_tile.load "k"
// CHECK-NEXT: %[[S:.+]] = fa4_tile.dot "qk" %[[WIDE]], %[[K]] transposed
// CHECK-NEXT: %[[P:.+]] = fa4_tile.split "p" %[[S]] : tensor<64x32xf32> -> tensor<64x64xbf16>
// CHECK-NEXT: fa4_tile.dot "pv" %[[P]], %[[K]]
fa4_tile.kernel @attention(%a: !fa4_tile.view<?x32xf16>, %b: !fa4_tile.view<?x32xbf16>) {
  %i = fa4_tile.work_item
  %q = fa4_tile.load "q" %a[%i, %i] axis 0 : !fa4_tile.view<?x32xf16> -> !half
  %k = fa4_tile.load "k" %b[%i, %i] axis 0 : !fa4_tile.view<?x32xbf16> -> !brain
  %s = fa4_tile.dot "qk" %q, %k transposed : !half, !brain -> !f32
  %p = fa4_tile.convert "p" %s : !f32 -> !half
  %o = fa4_tile.dot "pv" %p, %k : !half, !brain -> !f32
}

#warp = #fa4_tile.role<name = "all", warps = 1, registers = 64, mma = mma_sync, steps = ["q", "k", "qk"]>

// CHECK-LABEL: @in_a_warp
// CHECK-NOT: fa4_tile.split
fa4_tile.kernel @in_a_warp(%a: !fa4_tile.view<?x32xf16>, %b: !fa4_tile.view<?x32xbf16>)
    schedule #fa4_tile.schedule<roles = [#warp]> {
  %i = fa4_tile.warp_item
  %q = fa4_tile.load "q" %a[%i, %i] axis 0 : !fa4_tile.view<?x32xf16> -> !half
  %k = fa4_tile.load "k" %b[%i, %i] axis 0 : !fa4_tile.view<?x32xbf16> -> !brain
  %s = fa4_tile.dot "qk" %q, %k transposed : !half, !brain -> !f32
}

// -----

fa4_tile.kernel @along_rows(%a: !fa4_tile.view<?x32xbf16>, %b: !fa4_tile.view<?x32xf16>) {
  %i = fa4_tile.work_item
  %p = fa4_tile.load "p" %a[%i, %i] axis 0 : !fa4_tile.view<?x32xbf16> -> tensor<64x32xbf16>
  %v = fa4_tile.load "v" %b[%i, %i] axis 0 : !fa4_tile.view<?x32xf16> -> tensor<32x32xf16>
  // expected-error @below {{can split only an f16 factor that is loaded or converted for it alone, and contracted by columns}}
  %o = fa4_tile.dot "pv" %p, %v : tensor<64x32xbf16>, tensor<32x32xf16> -> tensor<64x32xf32>
}

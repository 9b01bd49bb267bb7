// RUN: fa4-opt %s --pass-pipeline='builtin.module(gpu.module(fa4_tile.kernel(fa4-tile-adapt-fp8-dots)))' \
// RUN:   | FileCheck %s --check-prefix=HOPPER
// RUN: sed 's/"sm_90a"/"sm_100a"/' %s \
// RUN:   | fa4-opt --pass-pipeline='builtin.module(gpu.module(fa4_tile.kernel(fa4-tile-adapt-fp8-dots)))' \
// RUN:   | FileCheck %s --check-prefix=BLACKWELL --implicit-check-not=transpose

!view = !fa4_tile.view<?x32xf8E4M3FN>
!f32 = tensor<64x32xf32>

// HOPPER:      %[[PARTIAL:.*]] = fa4_tile.reduce "partial_max" kind max %[[OLD:.*]] : {{.*}} -> tensor<64x8xf32>
// HOPPER-NEXT: %[[MAX:.*]] = fa4_tile.reduce "max" kind max %[[PARTIAL]]
// HOPPER-NEXT: %[[V:.*]] = fa4_tile.transpose "v_turned"
// HOPPER-NEXT: %[[PV:.*]] = fa4_tile.dot "pv" %{{.*}}, %[[V]] transposed :
// HOPPER-NEXT: %[[O:.*]] = fa4_tile.scale_rows "rescale" %[[OLD]] by %[[MAX]] plus %[[PV]]
// HOPPER-NEXT: fa4_tile.store "out" %[[O]]

// BLACKWELL:      %[[SCALED:.*]] = fa4_tile.scale_rows
// BLACKWELL-NEXT: fa4_tile.dot "pv" {{.*}} plus %[[SCALED]]
gpu.module @kernels [#nvvm.target<chip = "sm_90a">] {
  fa4_tile.kernel @product(%in: !view, %out: !fa4_tile.view<?x32xf32>) {
    %c0 = arith.constant 0 : i32
    %p = fa4_tile.load "p" %in[%c0, %c0] axis 0 : !view -> tensor<64x32xf8E4M3FN>
    %v = fa4_tile.load "v" %in[%c0, %c0] axis 0 : !view -> tensor<32x32xf8E4M3FN>
    %old = fa4_tile.load "old" %out[%c0, %c0] axis 0 : !fa4_tile.view<?x32xf32> -> !f32
    %max = fa4_tile.reduce "max" kind max %old : !f32 -> tensor<64xf32>
    %scaled = fa4_tile.scale_rows "rescale" %old by %max : !f32, tensor<64xf32>
    %o = fa4_tile.dot "pv" %p, %v plus %scaled : tensor<64x32xf8E4M3FN>, tensor<32x32xf8E4M3FN> -> !f32
    fa4_tile.store "out" %o, %out[%c0, %c0] axis 0 : !f32 -> !fa4_tile.view<?x32xf32>
  }
}

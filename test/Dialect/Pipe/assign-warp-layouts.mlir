// RUN: fa4-opt %s --fa4-pipe-assign-layouts | FileCheck %s

!half = !fa4_tile.view<?x?xf16>
!codes = !fa4_tile.view<?x?xi8>
!scales = !fa4_tile.view<?x?xf8E4M3FN>

// A 16-byte load holds 8 halves. Scores and row vectors stay as mma.sync leaves them.
// CHECK-LABEL: @wide
// CHECK: "q" {{.*}} -> tensor<8x128xf16, #fa4_pipe.layout<mma, warps = 1, run = 8>>
// CHECK: "k" {{.*}} -> tensor<16x128xf16, #fa4_pipe.layout<mma, warps = 1, run = 8>>
// CHECK: warp_mma {{.*}} -> tensor<8x16xf32, #fa4_pipe.layout<mma, warps = 1>>
// CHECK: reduce {{.*}} -> tensor<8xf32, #fa4_pipe.layout<mma, warps = 1>>
// CHECK: convert {{.*}} -> tensor<8x16xf16, #fa4_pipe.layout<mma, warps = 1>>
// CHECK: "v" {{.*}} -> tensor<16x128xf16, #fa4_pipe.layout<mma_across, warps = 1, run = 8>>
// CHECK: warp_mma {{.*}} -> tensor<8x128xf32, #fa4_pipe.layout<mma_across, warps = 1, run = 8>>
// CHECK: scale_rows {{.*}} : tensor<8x128xf32, #fa4_pipe.layout<mma_across, warps = 1, run = 8>>, tensor<8xf32, #fa4_pipe.layout<mma, warps = 1>>
fa4_tile.kernel @wide(%x: !half) {
  fa4_pipe.role "r" warps 1 registers 128 computes mma mma_sync {
    %i = fa4_tile.warp_item
    %q = fa4_tile.load "q" %x[%i, %i] axis 0 : !half -> tensor<8x128xf16>
    %k = fa4_tile.load "k" %x[%i, %i] axis 0 : !half -> tensor<16x128xf16>
    %s = fa4_pipe.warp_mma %q, %k transposed : tensor<8x128xf16>, tensor<16x128xf16> -> tensor<8x16xf32>
    %m = fa4_tile.reduce kind max %s : tensor<8x16xf32> -> tensor<8xf32>
    %p = fa4_tile.convert %s : tensor<8x16xf32> -> tensor<8x16xf16>
    %v = fa4_tile.load "v" %x[%i, %i] axis 0 : !half -> tensor<16x128xf16>
    %o = fa4_pipe.warp_mma %p, %v : tensor<8x16xf16>, tensor<16x128xf16> -> tensor<8x128xf32>
    %r = fa4_tile.scale_rows %o by %m : tensor<8x128xf32>, tensor<8xf32>
  }
}

// Of 64 values in a row, each of 8 lanes takes 8: four bytes, and half of a block of 16.
// CHECK-LABEL: @coded
// CHECK: "codes" {{.*}} -> tensor<16x32xi8, #fa4_pipe.layout<mma_across, warps = 1, run = 4>>
// CHECK: "scales" {{.*}} -> tensor<16x4xf8E4M3FN, #fa4_pipe.layout<mma_across, warps = 1, run = 1 shared by 2>>
// CHECK: warp_mma {{.*}} -> tensor<8x64xf32, #fa4_pipe.layout<mma_across, warps = 1, run = 8>>
fa4_tile.kernel @coded(%x: !half, %y: !codes, %z: !scales) {
  fa4_pipe.role "r" warps 1 registers 128 computes mma mma_sync {
    %i = fa4_tile.warp_item
    %p = fa4_tile.load "p" %x[%i, %i] axis 0 : !half -> tensor<8x16xf16>
    %c = fa4_tile.load "codes" %y[%i, %i] axis 0 : !codes -> tensor<16x32xi8>
    %s = fa4_tile.load "scales" %z[%i, %i] axis 0 : !scales -> tensor<16x4xf8E4M3FN>
    %o = fa4_pipe.warp_mma %p, %c scales %s : tensor<8x16xf16>, tensor<16x32xi8>, tensor<16x4xf8E4M3FN> -> tensor<8x64xf32>
  }
}

// Each use of a uniform tile gets a copy in its own layout.
// CHECK-LABEL: @uniform
// CHECK-DAG: broadcast {{.*}} -> tensor<8x32xf32, #fa4_pipe.layout<mma, warps = 1>>
// CHECK-DAG: broadcast {{.*}} -> tensor<8x32xf32, #fa4_pipe.layout<mma_across, warps = 1, run = 4>>
fa4_tile.kernel @uniform(%x: !half) {
  fa4_pipe.role "r" warps 1 registers 128 computes mma mma_sync {
    %i = fa4_tile.warp_item
    %zero = arith.constant 0.0 : f32
    %zeros = fa4_tile.broadcast %zero : f32 -> tensor<8x32xf32>
    %p = fa4_tile.load "p" %x[%i, %i] axis 0 : !half -> tensor<8x16xf16>
    %v = fa4_tile.load "v" %x[%i, %i] axis 0 : !half -> tensor<16x32xf16>
    %o = fa4_pipe.warp_mma %p, %v plus %zeros : tensor<8x16xf16>, tensor<16x32xf16> -> tensor<8x32xf32>
    %m = fa4_tile.reduce kind max %zeros : tensor<8x32xf32> -> tensor<8xf32>
  }
}

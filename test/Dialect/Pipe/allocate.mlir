// RUN: fa4-opt %s --pass-pipeline='builtin.module(gpu.module(fa4_tile.kernel(fa4-pipe-allocate)))' | FileCheck %s

!tile = !fa4_pipe.channel<tensor<128x64xf16>, shared>
!small = !fa4_pipe.channel<tensor<8x16xf16>, shared>
!rows = !fa4_pipe.channel<tensor<128xf32>, shared>
!wide = !fa4_pipe.channel<tensor<128x80xf32>, tensor>
!half = !fa4_pipe.channel<tensor<128x80xf16>, tensor>

gpu.module @kernels [#nvvm.target<chip = "sm_100a">] {
  // After a header of 16 bytes, each slot of each channel has two barriers of 8. They end at 224.
  // Row vectors come next, and tiles from the next multiple of 1024.
  fa4_tile.kernel @k() {
    // CHECK: ["k", "v"] depth 3 offset 1024 barriers 16
    %k, %v = fa4_pipe.ring ["k", "v"] depth 3 : !tile, !small
    // CHECK: ["q"] depth 1 offset 50176 barriers 112
    %q = fa4_pipe.ring ["q"] depth 1 : !tile
    // CHECK: ["max"] depth 1 offset 224 barriers 128
    %max = fa4_pipe.ring ["max"] depth 1 : !rows
    // 80 columns of tensor memory round up to 96.
    // CHECK: ["s", "p"] depth 2 in_place offset 0 barriers 144
    %s, %p = fa4_pipe.ring ["s", "p"] depth 2 in_place : !wide, !half
    // CHECK: ["o"] depth 1 offset 192 barriers 208
    %o = fa4_pipe.ring ["o"] depth 1 : !wide
  }
}

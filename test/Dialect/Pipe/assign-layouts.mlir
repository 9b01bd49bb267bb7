// RUN: fa4-opt %s --fa4-pipe-assign-layouts | FileCheck %s

!channel = !fa4_pipe.channel<tensor<128x128xf16>, shared>
!slot = !fa4_pipe.slot<tensor<128x128xf16>, shared>

fa4_tile.kernel @k() {
  // CHECK: fa4_pipe.ring ["c"] depth 1 : !fa4_pipe.channel<tensor<128x128xf16>, shared>
  %c = fa4_pipe.ring ["c"] depth 1 : !channel

  // CHECK-LABEL: "multiplies"
  // CHECK: fa4_pipe.register_mma {{.*}} -> tensor<128x128xf32, #fa4_pipe.layout<accumulator, warps = 8>>
  // CHECK: fa4_tile.reduce {{.*}} -> tensor<128xf32, #fa4_pipe.layout<accumulator, warps = 8>>
  fa4_pipe.role "multiplies" warps 8 registers 128 mma wgmma {
    %i = fa4_tile.work_item
    %s = fa4_pipe.slot %c[%i] : !channel
    %p = fa4_pipe.register_mma %s, %s : !slot, !slot -> tensor<128x128xf32>
    %m = fa4_tile.reduce kind max %p : tensor<128x128xf32> -> tensor<128xf32>
  }

  // CHECK-LABEL: "other"
  // CHECK: scf.for {{.*}} -> (tensor<128xi32, #fa4_pipe.layout<rows, warps = 2>>)
  fa4_pipe.role "other" warps 2 registers 128 {
    %i = fa4_tile.work_item
    %first = fa4_tile.iota %i : tensor<128xi32>
    scf.for %j = %i to %i step %i iter_args(%old = %first) -> tensor<128xi32> : i32 {
      scf.yield %old : tensor<128xi32>
    }
  }
}

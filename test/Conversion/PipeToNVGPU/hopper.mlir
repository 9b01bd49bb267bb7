// RUN: fa4-opt %s --fa4-convert-to-nvgpu --canonicalize | FileCheck %s --implicit-check-not=tcgen05

#wgmma = #fa4_pipe.layout<accumulator, warps = 8>
!view = !fa4_tile.view<?x128xbf16>
!channel = !fa4_pipe.channel<tensor<128x128xbf16>, shared>
!slot = !fa4_pipe.slot<tensor<128x128xbf16>, shared>
!sum = tensor<128x128xf32, #wgmma>
!half = tensor<128x128xbf16, #wgmma>

gpu.module @kernels [#nvvm.target<chip = "sm_90a">] {
  // CHECK-LABEL: llvm.func @products
  // CHECK-SAME:  nvvm.grid_constant
  // CHECK-SAME:  nvvm.maxnreg = 168 : i32, nvvm.reqntid = array<i32: 384>
  // The matrix descriptor's high word is 0x40000040: 128-byte swizzle, and 1024 bytes per 8 rows.
  // CHECK-DAG:   arith.constant 1073741888 : i32

  // A slot is full after one arrival, and empty after one from each of eight warps.
  // CHECK-COUNT-2: nvgpu.mbarrier.init %{{.+}}[%{{.+}}], %c1 :
  // CHECK-COUNT-2: nvgpu.mbarrier.init %{{.+}}[%{{.+}}], %c8 :
  // CHECK:         nvvm.fence.mbarrier.init
  // CHECK:         nvvm.barrier0
  fa4_tile.kernel @products(%x: !view) {
    %c = fa4_pipe.ring ["c"] depth 2 offset 1024 barriers 16 : !channel

    // CHECK:         nvvm.setmaxregister increase 240
    // CHECK:         mbarrier.try_wait.parity
    // CHECK:         nvvm.wgmma.fence.aligned
    // CHECK:         nvvm.wgmma.mma_async {{.*}}<m = 64, n = 128, k = 16>, D[<f32>, <zero>], A[<bf16>, <one>, <row>], B[<bf16>, <one>, <col>]
    // CHECK-COUNT-7: nvvm.wgmma.mma_async {{.*}} D[<f32>, <one>]
    // CHECK:         nvvm.wgmma.commit.group.sync.aligned
    // CHECK:         nvvm.wgmma.wait.group.sync.aligned 0
    // With A in registers, and B transposed.
    // CHECK-COUNT-8: wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 {{.*}}, 1, 1, 1, 1;
    // CHECK:         nvvm.wgmma.commit.group.sync.aligned
    // CHECK:         nvvm.wgmma.wait.group.sync.aligned 0
    // CHECK:         nvgpu.mbarrier.arrive %
    fa4_pipe.role "compute" warps 8 registers 240 mma wgmma {
      %c0 = arith.constant 0 : i32
      %s = fa4_pipe.slot %c[%c0] : !channel
      fa4_pipe.wait %s : !slot
      %scores = fa4_pipe.register_mma %s, %s transposed : !slot, !slot -> !sum
      %p = fa4_tile.convert %scores : !sum -> !half
      %started = fa4_pipe.register_mma async %p, %s plus %scores : !half, !slot -> !sum
      %o = fa4_pipe.await %started pending 0 : !sum
      fa4_pipe.release %s after mma : !slot
    }

    // A row of 256 bytes takes two boxes.
    // CHECK:         nvvm.setmaxregister decrease 24
    // CHECK:         nvgpu.tma.async.load %{{.+}}[%c0, %{{.+}}], {{.*}}memref<128x64xbf16, 3>, swizzle = swizzle_128b
    // CHECK:         nvgpu.tma.async.load %{{.+}}[%c64, %{{.+}}],
    // CHECK:         nvgpu.mbarrier.arrive.expect_tx %{{.+}}, %c32768
    // CHECK-COUNT-2: nvgpu.tma.async.store
    // CHECK:         nvvm.cp.async.bulk.commit.group
    // CHECK:         nvvm.cp.async.bulk.wait_group 0 {read}
    fa4_pipe.role "copy" warps 1 registers 24 copy tma {
      %c0 = arith.constant 0 : i32
      %grid = fa4_tile.grid_size
      %s = fa4_pipe.slot %c[%c0] : !channel
      fa4_pipe.copy_in %s, %x[%grid, %c0] axis 0 : !slot, !view
      fa4_pipe.commit %s after copy : !slot
      fa4_pipe.wait %s : !slot
      fa4_pipe.copy_out %s, %x[%grid, %c0] axis 0 : !slot, !view
    }
  }
}

// CHECK-LABEL: func.func @launch
// CHECK:      fa4_host.launch persistent @kernels::@products
// CHECK-SAME: threads = 384, shared_bytes = 66560, params = [<tensor_map of 0 box [128, 64] swizzle 128>, <extent of 0 axis 0>]
func.func @launch(%n: index, %x: tensor<?x128xbf16>) -> tensor<?x128xbf16> {
  %y = fa4_host.launch @kernels::@products items(%n) outs(%x : tensor<?x128xbf16>)
  return %y : tensor<?x128xbf16>
}

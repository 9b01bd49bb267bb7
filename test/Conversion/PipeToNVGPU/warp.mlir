// RUN: fa4-opt %s --pass-pipeline='builtin.module(gpu.module(fa4_tile.kernel(fa4-pipe-assign-layouts)),fa4-convert-to-nvgpu,canonicalize)' \
// RUN:   | FileCheck %s --implicit-check-not=nvvm.mma.sync --implicit-check-not=barrier --implicit-check-not=setmaxregister

!in = !fa4_tile.view<?x64xbf16>
!out = !fa4_tile.view<?x64xf32>

gpu.module @kernels [#nvvm.target<chip = "sm_100a">] {
  // Four warps each take their own item.
  // CHECK-LABEL: llvm.func @transposed
  // CHECK-SAME:  nvvm.reqntid = array<i32: 128>
  // CHECK:       %[[WARP:.+]] = nvvm.shfl.sync idx
  // CHECK:       %[[CTA:.+]] = nvvm.read.ptx.sreg.ctaid.x
  // CHECK:       %[[FIRST:.+]] = arith.muli %[[CTA]], %c4_i32
  // CHECK:       arith.addi %[[FIRST]], %[[WARP]]
  // CHECK:       ld.global.L2::128B.v4.u32
  // 16 x 16 x 64 is eight times 16 x 8 x 16.
  // CHECK-COUNT-8: nvvm.mma.sync {{.*}}multiplicandAPtxType = #nvvm.mma_type<bf16>{{.*}}<m = 16, n = 8, k = 16>
  fa4_tile.kernel @transposed(%x: !in, %y: !out) {
    fa4_pipe.role "r" warps 1 registers 128 computes mma mma_sync {
      %c0 = arith.constant 0 : i32
      %i = fa4_tile.warp_item
      %a = fa4_tile.load "a" %x[%i, %c0] axis 0 aligned : !in -> tensor<16x64xbf16>
      %p = fa4_pipe.warp_mma %a, %a transposed : tensor<16x64xbf16>, tensor<16x64xbf16> -> tensor<16x16xf32>
      fa4_tile.store "p" %p, %y[%i, %c0] axis 0 : tensor<16x16xf32> -> !out
    }
  }

  // With the factors swapped, eight rows waste nothing: 64 x 8 x 16 is four instructions.
  // CHECK-LABEL:   llvm.func @eight_rows
  // CHECK-COUNT-4: nvvm.mma.sync
  fa4_tile.kernel @eight_rows(%x: !in, %y: !out) {
    fa4_pipe.role "r" warps 1 registers 128 computes mma mma_sync {
      %c0 = arith.constant 0 : i32
      %i = fa4_tile.warp_item
      %a = fa4_tile.load "a" %x[%i, %c0] axis 0 aligned : !in -> tensor<8x16xbf16>
      %b = fa4_tile.load "b" %x[%i, %c0] axis 0 aligned : !in -> tensor<16x64xbf16>
      %p = fa4_pipe.warp_mma %a, %b : tensor<8x16xbf16>, tensor<16x64xbf16> -> tensor<8x64xf32>
      fa4_tile.store "p" %p, %y[%i, %c0] axis 0 : tensor<8x64xf32> -> !out
    }
  }
}

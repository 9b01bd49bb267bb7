// Fences and waits go only where they order something.

// RUN: fa4-opt %s --fa4-convert-to-nvgpu | FileCheck %s \
// RUN:   --implicit-check-not=tcgen05.fence --implicit-check-not=tcgen05.wait \
// RUN:   --implicit-check-not=bar.warp.sync --implicit-check-not=wait_group

!view = !fa4_tile.view<128x64xf16>
!shared = !fa4_pipe.channel<tensor<128x64xf16>, shared>
!operand = !fa4_pipe.slot<tensor<128x64xf16>, shared>
!sums = !fa4_pipe.channel<tensor<128x128xf32>, tensor>
!sum = !fa4_pipe.slot<tensor<128x128xf32>, tensor>
!flags = !fa4_pipe.channel<tensor<128xf32>, shared>
!flag = !fa4_pipe.slot<tensor<128xf32>, shared>
!chunk = tensor<128x8xf32, #fa4_pipe.layout<rows, warps = 4>>

gpu.module @kernels [#nvvm.target<chip = "sm_100a", verifyTarget = false>] {
  // CHECK: nvvm.bar.warp.sync
  // CHECK: nvvm.tcgen05.alloc
  // CHECK: nvvm.barrier0
  fa4_tile.kernel @fences(%y: !view) {
    %xs = fa4_pipe.ring ["x"] depth 1 offset 1024 barriers 16 : !shared
    %ss = fa4_pipe.ring ["s"] depth 1 offset 0 barriers 32 : !sums
    %fs = fa4_pipe.ring ["f"] depth 1 offset 64 barriers 48 : !flags

    // CHECK:         mbarrier.try_wait
    // CHECK:         nvgpu.mbarrier.arrive
    // CHECK:         mbarrier.try_wait
    // CHECK:         nvvm.tcgen05.fence <after>
    // CHECK:         nvvm.tcgen05.wait <load>
    // CHECK-COUNT-2: nvvm.tcgen05.st
    // CHECK:         nvvm.tcgen05.wait <store>
    // CHECK:         nvvm.tcgen05.fence <before>
    // CHECK:         nvgpu.mbarrier.arrive
    fa4_pipe.role "threads" warps 4 registers 192 {
      %c0 = arith.constant 0 : i32
      %s = fa4_pipe.slot %ss[%c0] : !sums
      %f = fa4_pipe.slot %fs[%c0] : !flags
      fa4_pipe.wait %f : !flag
      fa4_pipe.release %f after threads : !flag
      fa4_pipe.wait %s : !sum
      %t = fa4_pipe.read %s : !sum -> !chunk
      fa4_pipe.write %t, %s column 8 : !chunk -> !sum
      fa4_pipe.write %t, %s column 16 : !chunk -> !sum
      fa4_pipe.release %s after threads : !sum
    }

    // CHECK-COUNT-2: mbarrier.try_wait
    // CHECK:         nvvm.tcgen05.fence <after>
    // CHECK:         nvvm.tcgen05.mma
    fa4_pipe.role "mma" warps 1 registers 48 mma tcgen05 {
      %c0 = arith.constant 0 : i32
      %no = arith.constant false
      %s = fa4_pipe.slot %ss[%c0] : !sums
      fa4_pipe.acquire %s : !sum
      %x = fa4_pipe.slot %xs[%c0] : !shared
      fa4_pipe.wait %x : !operand
      fa4_pipe.mma %x, %x transposed into %s accumulate %no : !operand, !operand, !sum
    }

    // CHECK: nvvm.cp.async.bulk.wait_group
    // CHECK: nvgpu.mbarrier.arrive
    fa4_pipe.role "releases" warps 1 registers 48 copy tma {
      %c0 = arith.constant 0 : i32
      %x = fa4_pipe.slot %xs[%c0] : !shared
      fa4_pipe.copy_out %x, %y[%c0, %c0] axis 0 : !operand, !view
      fa4_pipe.release %x after copy : !operand
    }

    // CHECK: nvgpu.tma.async.store
    // CHECK: nvvm.cp.async.bulk.wait_group
    fa4_pipe.role "exits" warps 1 registers 48 copy tma {
      %c0 = arith.constant 0 : i32
      %x = fa4_pipe.slot %xs[%c0] : !shared
      fa4_pipe.copy_out %x, %y[%c0, %c0] axis 0 : !operand, !view
    }
    // CHECK: nvvm.tcgen05.fence <before>
    // CHECK: nvvm.barrier0
  }
}

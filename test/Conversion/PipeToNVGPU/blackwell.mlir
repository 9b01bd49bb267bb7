// RUN: fa4-opt %s --fa4-convert-to-nvgpu --canonicalize | FileCheck %s
// RUN: sed s/sm_100a/sm_103a/ %s | fa4-opt --fa4-convert-to-nvgpu --canonicalize | FileCheck %s

!shared = !fa4_pipe.channel<tensor<128x128xbf16>, shared>
!operand = !fa4_pipe.slot<tensor<128x128xbf16>, shared>
!sums = !fa4_pipe.channel<tensor<128x128xf32>, tensor>
!sum = !fa4_pipe.slot<tensor<128x128xf32>, tensor>
!weights = !fa4_pipe.channel<tensor<128x128xbf16>, tensor>
!weight = !fa4_pipe.slot<tensor<128x128xbf16>, tensor>
!chunk = tensor<128x8xf32, #fa4_pipe.layout<rows, warps = 4>>

gpu.module @kernels [#nvvm.target<chip = "sm_100a", verifyTarget = false>] {
  // CHECK-LABEL: llvm.func @products
  // CHECK-SAME:  nvvm.reqntid = array<i32: 256>

  // CUTLASS's instruction descriptors for bf16 and M = N = 128: 0x08200490 with B K-major, and
  // 0x08210490 with B MN-major.
  // CHECK-DAG: %[[QK:.+]] = arith.constant 136316048 : i32
  // CHECK-DAG: %[[PV:.+]] = arith.constant 136381584 : i32
  // Its matrix descriptors, 0x4000404000010000 and 0x4000404004000000, share their high word.
  // CHECK-DAG: arith.constant 1073758272 : i32
  // The low words are 0x10000 and 0x4000000, plus the slot's 1024 bytes in units of 16.
  // CHECK-DAG: arith.constant 65600 : i32
  // CHECK-DAG: arith.constant 67108928 : i32
  // The last instruction starts 16384 + 3 * 32 bytes in if K-major, and else 7 * 2048.
  // CHECK-DAG: arith.constant 1030 : i32
  // CHECK-DAG: arith.constant 896 : i32

  // 192 columns are allocated as 256.
  // CHECK: nvvm.tcgen05.alloc %{{.+}}, %c256_i32
  // CHECK: nvvm.barrier0
  fa4_tile.kernel @products() {
    %xs = fa4_pipe.ring ["x"] depth 1 offset 1024 barriers 16 : !shared
    %ss = fa4_pipe.ring ["s"] depth 1 offset 0 barriers 32 : !sums
    %ps = fa4_pipe.ring ["p"] depth 1 offset 128 barriers 48 : !weights

    // The kernel starts with this role's registers.
    // CHECK-NOT:     nvvm.setmaxregister
    // CHECK:         mbarrier.try_wait.parity
    // CHECK:         nvvm.tcgen05.fence <after>
    // CHECK:         tcgen05.ld.sync.aligned.32x32b.x8.b32
    // CHECK:         nvvm.tcgen05.wait <load>
    // CHECK-COUNT-4: arith.mulf {{.*}} : vector<2xf32>
    // CHECK:         nvvm.tcgen05.st {{.*}} vector<8xi32>
    // CHECK:         nvvm.tcgen05.wait <store>
    // CHECK:         nvvm.tcgen05.fence <before>
    // CHECK:         nvgpu.mbarrier.arrive
    fa4_pipe.role "square" warps 4 registers 192 {
      %c0 = arith.constant 0 : i32
      %s = fa4_pipe.slot %ss[%c0] : !sums
      fa4_pipe.wait %s : !sum
      %t = fa4_pipe.read %s column 8 : !sum -> !chunk
      %square = arith.mulf %t, %t : !chunk
      fa4_pipe.write %square, %s column 8 : !chunk -> !sum
      fa4_pipe.release %s after threads : !sum
    }

    // A depth of 128 takes eight instructions, of which only the first may overwrite.
    // CHECK:         nvvm.setmaxregister decrease 48
    // CHECK:         nvvm.elect.sync
    // CHECK:         nvvm.tcgen05.mma {{.*}}, %[[QK]], %false {{.*}} (!llvm.ptr<6>, i64, i64,
    // CHECK-COUNT-7: nvvm.tcgen05.mma {{.*}}, %[[QK]], %true
    // CHECK-COUNT-8: nvvm.tcgen05.mma {{.*}}, %[[PV]], %true {{.*}} (!llvm.ptr<6>, !llvm.ptr<6>, i64,
    // CHECK-NOT:     nvvm.tcgen05.mma
    // CHECK:         nvvm.tcgen05.commit
    fa4_pipe.role "mma" warps 1 registers 48 mma tcgen05 {
      %c0 = arith.constant 0 : i32
      %no = arith.constant false
      %yes = arith.constant true
      %x = fa4_pipe.slot %xs[%c0] : !shared
      %s = fa4_pipe.slot %ss[%c0] : !sums
      %p = fa4_pipe.slot %ps[%c0] : !weights
      fa4_pipe.mma %x, %x transposed into %s accumulate %no : !operand, !operand, !sum
      fa4_pipe.mma %p, %x into %s accumulate %yes : !weight, !operand, !sum
      fa4_pipe.commit %s after mma : !sum
    }
    // CHECK: nvvm.barrier0
    // CHECK: nvvm.tcgen05.dealloc %{{.+}}, %c256_i32
  }
}

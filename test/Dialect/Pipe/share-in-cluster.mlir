// RUN: fa4-opt %s --split-input-file --verify-diagnostics \
// RUN:   --pass-pipeline='builtin.module(gpu.module(fa4_tile.kernel(fa4-pipe-share-in-cluster)))' | FileCheck %s

!view = !fa4_tile.view<?x64xf16>
!a = !fa4_pipe.slot<tensor<128x64xf16>, shared>
!c = !fa4_pipe.slot<tensor<128x128xf32>, tensor>
!as = !fa4_pipe.channel<tensor<128x64xf16>, shared>
!cs = !fa4_pipe.channel<tensor<128x128xf32>, tensor>

// Each CTA of a pair loads half of the keys.
// CHECK-LABEL: sm_100a
// CHECK:     fa4_pipe.ring ["k"] depth 2 : !fa4_pipe.channel<tensor<64x64xf16>, shared>
// CHECK:     %[[OFFSET:.+]] = arith.muli %{{.*}}, %c64
// CHECK:     %[[ROW:.+]] = arith.addi %{{.*}}, %[[OFFSET]]
// CHECK:     fa4_pipe.copy_in %{{.*}}[%[[ROW]], %c0_i32] axis 0 :
// CHECK:     fa4_pipe.mma paired
gpu.module @kernels [#nvvm.target<chip = "sm_100a">] {
  fa4_tile.kernel @shared(%x: !view) schedule #fa4_tile.schedule<cluster = 2> {
    %keys = fa4_pipe.ring ["k"] depth 2 : !as
    %queries = fa4_pipe.ring ["q"] depth 1 : !as
    %scores = fa4_pipe.ring ["qk"] depth 1 : !cs
    fa4_pipe.role "load" warps 1 registers 24 copy tma {
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      %c4 = arith.constant 4 : i32
      %n = fa4_tile.trip_count %c4
      scf.for %j = %c0 to %n step %c1 : i32 {
        %k = fa4_pipe.slot %keys[%j] : !as
        fa4_pipe.copy_in %k, %x[%j, %c0] axis 0 : !a, !view
      }
    }
    fa4_pipe.role "mma" warps 1 registers 24 mma tcgen05 {
      %c0 = arith.constant 0 : i32
      %false = arith.constant false
      %q = fa4_pipe.slot %queries[%c0] : !as
      %k = fa4_pipe.slot %keys[%c0] : !as
      %s = fa4_pipe.slot %scores[%c0] : !cs
      fa4_pipe.mma %q, %k transposed into %s accumulate %false : !a, !a, !c
    }
  }
}

// -----

!view = !fa4_tile.view<?x64xf16>
!a = !fa4_pipe.slot<tensor<128x64xf16>, shared>
!c = !fa4_pipe.slot<tensor<128x128xf32>, tensor>
!as = !fa4_pipe.channel<tensor<128x64xf16>, shared>
!cs = !fa4_pipe.channel<tensor<128x128xf32>, tensor>

// Without paired MMAs, the loop's copies are multicast.
// CHECK-LABEL: sm_90a
// CHECK: fa4_pipe.ring ["k"] depth 2 : !fa4_pipe.channel<tensor<128x64xf16>, shared>
// CHECK: fa4_pipe.copy_in {{.*}} multicast %true
gpu.module @kernels [#nvvm.target<chip = "sm_90a">] {
  fa4_tile.kernel @shared(%x: !view) schedule #fa4_tile.schedule<cluster = 2> {
    %keys = fa4_pipe.ring ["k"] depth 2 : !as
    fa4_pipe.role "load" warps 1 registers 24 copy tma {
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      %c4 = arith.constant 4 : i32
      %n = fa4_tile.trip_count %c4
      scf.for %j = %c0 to %n step %c1 : i32 {
        %k = fa4_pipe.slot %keys[%j] : !as
        fa4_pipe.copy_in %k, %x[%j, %c0] axis 0 : !a, !view
      }
    }
  }
}

// -----

!view = !fa4_tile.view<?x64xf16>
!a = !fa4_pipe.slot<tensor<128x64xf16>, shared>
!c = !fa4_pipe.slot<tensor<128x128xf32>, tensor>
!as = !fa4_pipe.channel<tensor<128x64xf16>, shared>
!cs = !fa4_pipe.channel<tensor<128x128xf32>, tensor>

gpu.module @kernels [#nvvm.target<chip = "sm_90a">] {
  fa4_tile.kernel @shared(%x: !view) schedule #fa4_tile.schedule<cluster = 2> {
    %keys = fa4_pipe.ring ["k"] depth 2 : !as
    fa4_pipe.role "load" warps 1 registers 24 copy tma {
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      %item = fa4_tile.work_item
      // expected-error @below {{the schedule has a cluster of CTAs, but their work items may differ in length}}
      %n = fa4_tile.trip_count %item
      scf.for %j = %c0 to %n step %c1 : i32 {
        %k = fa4_pipe.slot %keys[%j] : !as
        fa4_pipe.copy_in %k, %x[%j, %c0] axis 0 : !a, !view
      }
    }
  }
}

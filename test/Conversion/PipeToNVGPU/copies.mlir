// RUN: fa4-opt %s --fa4-convert-to-nvgpu --canonicalize | FileCheck %s --implicit-check-not=nvgpu.tma --implicit-check-not=bulk.tensor

!pages = tensor<?x16x64xbf16>
!view = !fa4_tile.view<?x16x64xbf16>
!channel = !fa4_pipe.channel<tensor<48x64xbf16>, shared>
!slot = !fa4_pipe.slot<tensor<48x64xbf16>, shared>

gpu.module @kernels [#nvvm.target<chip = "sm_90a">] {
  // Three pages take three copies, 16 rows of 128 bytes apart, and one count of bytes.
  // CHECK-LABEL: llvm.func @paged
  // CHECK:       %[[A:.+]] = memref.view %{{.+}}[%c1024][] {{.*}} to memref<1x16x64xbf16, 3>
  // CHECK:       nvgpu.tma.async.load {{.*}}, %c7], {{.*}} to %[[A]]
  // CHECK:       %[[B:.+]] = memref.view %{{.+}}[%c3072][]
  // CHECK:       nvgpu.tma.async.load {{.*}}, %c5], {{.*}} to %[[B]]
  // CHECK:       %[[C:.+]] = memref.view %{{.+}}[%c5120][]
  // CHECK:       nvgpu.tma.async.load {{.*}}, %c9], {{.*}} to %[[C]]
  // CHECK:       nvgpu.mbarrier.arrive.expect_tx %{{.+}}, %c6144
  fa4_tile.kernel @paged(%x: !view) {
    %c = fa4_pipe.ring ["c"] depth 1 offset 1024 barriers 16 : !channel
    fa4_pipe.role "copy" warps 1 registers 24 copy tma {
      %c0 = arith.constant 0 : i32
      %c5 = arith.constant 5 : i32
      %c7 = arith.constant 7 : i32
      %c9 = arith.constant 9 : i32
      %s = fa4_pipe.slot %c[%c0] : !channel
      fa4_pipe.copy_in %s, %x[%c7, %c0, %c0] then [%c5, %c0, %c9, %c0] axis 1 : !slot, !view
      fa4_pipe.commit %s after copy : !slot
    }
  }

  // The coordinates are the column, the rows left out, and the two fields of an offset in bytes.
  // CHECK-LABEL: llvm.func @ragged
  // CHECK:       %[[SKIPPED:.+]] = arith.subi %c48_i32,
  // CHECK:       arith.shrui %[[BYTES:.+]], %c4_i64
  // CHECK:       arith.shrui %[[BYTES]], %c34_i64
  // CHECK:       %[[ROW:.+]] = arith.index_cast %[[SKIPPED]]
  // CHECK:       nvgpu.tma.async.store %{{.+}} to %{{.+}}[%c0, %[[ROW]], %{{.+}}, %{{.+}}] : memref<1x1x48x64xbf16, 3>
  fa4_tile.kernel @ragged(%x: !view) {
    %c = fa4_pipe.ring ["c"] depth 1 offset 1024 barriers 16 : !channel
    fa4_pipe.role "copy" warps 1 registers 24 copy tma {
      %c0 = arith.constant 0 : i32
      %n = fa4_tile.work_item
      %s = fa4_pipe.slot %c[%c0] : !channel
      fa4_pipe.copy_out %s, %x[%n, %c0, %c0] axis 0 valid %n : !slot, !view
    }
  }

  // The policies are CUTLASS's EVICT_FIRST and EVICT_LAST: 0x12F0 and 0x14F0, shifted by 48.
  // CHECK-LABEL: llvm.func @hinted
  // CHECK-DAG:   %[[FIRST:.+]] = arith.constant 1364590687093260288 : i64
  // CHECK-DAG:   %[[LAST:.+]] = arith.constant 1508705875169116160 : i64
  // CHECK:       nvvm.cp.async.bulk.tensor.shared.cluster.global {{.*}} l2_cache_hint = %[[LAST]]
  // CHECK:       nvvm.cp.async.bulk.tensor.global.shared.cta {{.*}} l2_cache_hint = %[[FIRST]]
  fa4_tile.kernel @hinted(%x: !view) {
    %c = fa4_pipe.ring ["c"] depth 1 offset 1024 barriers 16 : !channel
    fa4_pipe.role "copy" warps 1 registers 24 copy tma {
      %c0 = arith.constant 0 : i32
      %s = fa4_pipe.slot %c[%c0] : !channel
      fa4_pipe.copy_in %s, %x[%c0, %c0, %c0] axis 0 evict last : !slot, !view
      fa4_pipe.commit %s after copy : !slot
      fa4_pipe.wait %s : !slot
      fa4_pipe.copy_out %s, %x[%c0, %c0, %c0] axis 0 evict first : !slot, !view
    }
  }
}

// CHECK-LABEL: func.func @launch
// CHECK: @paged {{.*}}<tensor_map of 0 box [1, 16, 64] swizzle 128>
// CHECK: @ragged {{.*}}<ragged_map of 0 axis 0 box [48, 1, 64] swizzle 128>
func.func @launch(%n: index, %x: !pages) -> !pages {
  %y = fa4_host.launch @kernels::@paged items(%n) outs(%x : !pages)
  %z = fa4_host.launch @kernels::@ragged items(%n) outs(%y : !pages)
  return %z : !pages
}

// RUN: fa4-opt %s | fa4-opt | FileCheck %s
// RUN: fa4-opt %s --mlir-print-op-generic | fa4-opt | FileCheck %s
// RUN: fa4-opt %s --emit-bytecode | fa4-opt | FileCheck %s

!view = !fa4_tile.view<?x128xf16>
!shared = !fa4_pipe.channel<tensor<128x128xf16>, shared>
!shared_slot = !fa4_pipe.slot<tensor<128x128xf16>, shared>
!tensor = !fa4_pipe.channel<tensor<128x128xf32>, tensor>
!tensor_slot = !fa4_pipe.slot<tensor<128x128xf32>, tensor>
!rows = tensor<128x32xf32, #fa4_pipe.layout<rows, warps = 4>>
!wgmma = tensor<128x128xf32, #fa4_pipe.layout<accumulator, warps = 8>>

fa4_tile.kernel @k(%x: !view) {
  // CHECK: %a, %b = fa4_pipe.ring ["a", "b"] depth 3 : !fa4_pipe.channel<tensor<128x128xf16>, shared>, !fa4_pipe.channel<
  // CHECK: %c = fa4_pipe.ring ["c"] depth 1 in_place offset 128 barriers 16 : !fa4_pipe.channel<tensor<128x128xf32>, tensor>
  %0, %1 = fa4_pipe.ring ["a", "b"] depth 3 : !shared, !shared
  %2 = fa4_pipe.ring ["c"] depth 1 in_place offset 128 barriers 16 : !tensor

  // CHECK-LABEL: fa4_pipe.role "pair" warps 8 registers 200 mma wgmma {
  fa4_pipe.role "pair" warps 8 registers 200 mma wgmma {
    %i = fa4_tile.work_item
    %a = fa4_pipe.slot %0[%i] : !shared
    // CHECK:      %[[A:.+]] = fa4_pipe.slot %a[%{{.+}}] : !fa4_pipe.channel<tensor<128x128xf16>, shared>
    // CHECK-NEXT: fa4_pipe.take_turn
    // CHECK-NEXT: %[[P:.+]] = fa4_pipe.register_mma %[[A]], %[[A]] : {{.*}} -> tensor<128x128xf32, #fa4_pipe.layout<accumulator, warps = 8>>
    // CHECK-NEXT: %[[Q:.+]] = fa4_pipe.register_mma async %[[A]], %[[A]] transposed plus %[[P]] :
    // CHECK-NEXT: fa4_pipe.pass_turn
    // CHECK-NEXT: fa4_pipe.await %[[Q]] pending 0 :
    fa4_pipe.take_turn
    %p = fa4_pipe.register_mma %a, %a : !shared_slot, !shared_slot -> !wgmma
    %q = fa4_pipe.register_mma async %a, %a transposed plus %p : !shared_slot, !shared_slot -> !wgmma
    fa4_pipe.pass_turn
    %r = fa4_pipe.await %q pending 0 : !wgmma
  }

  // CHECK-LABEL: fa4_pipe.role "group"
  fa4_pipe.role "group" warps 4 registers 64 {
    %i = fa4_tile.work_item
    %c = fa4_pipe.slot %2[%i] : !tensor
    // CHECK:      fa4_pipe.wait %[[C:.+]] : !fa4_pipe.slot<tensor<128x128xf32>, tensor>
    // CHECK-NEXT: %[[T:.+]] = fa4_pipe.read %[[C]] column 32 : {{.*}} -> tensor<128x32xf32, #fa4_pipe.layout<rows, warps = 4>>
    // CHECK-NEXT: fa4_pipe.write %[[T]], %[[C]] :
    // CHECK-NEXT: fa4_pipe.release %[[C]] after threads :
    fa4_pipe.wait %c : !tensor_slot
    %t = fa4_pipe.read %c column 32 : !tensor_slot -> !rows
    fa4_pipe.write %t, %c : !rows -> !tensor_slot
    fa4_pipe.release %c after threads : !tensor_slot
    // CHECK: fa4_pipe.any %{{.+}} : tensor<128xi1>
    %all = arith.constant dense<true> : tensor<128xi1>
    %any = fa4_pipe.any %all : tensor<128xi1>
  }

  // CHECK-LABEL: fa4_pipe.role "issuer"
  fa4_pipe.role "issuer" warps 1 registers 24 mma tcgen05 copy tma {
    // CHECK: %[[I:.+]] = fa4_tile.work_item
    %i = fa4_tile.work_item
    %no = arith.constant false
    %a = fa4_pipe.slot %0[%i] : !shared
    %c = fa4_pipe.slot %2[%i] : !tensor
    // CHECK:      fa4_pipe.acquire %[[A:.+]] :
    // CHECK-NEXT: fa4_pipe.copy_in %[[A]], %arg0[%[[I]], %[[I]]] axis 0 :
    // CHECK-NEXT: fa4_pipe.commit %[[A]] after copy :
    // CHECK-NEXT: fa4_pipe.copy_out %[[A]], %arg0[%[[I]], %[[I]]] axis 0 :
    // CHECK-NEXT: fa4_pipe.mma %[[A]], %[[A]] transposed into %[[C:.+]] accumulate %false :
    // CHECK-NEXT: fa4_pipe.commit %[[C]] after mma :
    fa4_pipe.acquire %a : !shared_slot
    fa4_pipe.copy_in %a, %x[%i, %i] axis 0 : !shared_slot, !view
    fa4_pipe.commit %a after copy : !shared_slot
    fa4_pipe.copy_out %a, %x[%i, %i] axis 0 : !shared_slot, !view
    fa4_pipe.mma %a, %a transposed into %c accumulate %no : !shared_slot, !shared_slot, !tensor_slot
    fa4_pipe.commit %c after mma : !tensor_slot

    // CHECK-NEXT: fa4_pipe.split_point %[[I]] in[%[[I]], %[[I]]]
    // CHECK-NEXT: scf.for %[[J:.+]] =
    // CHECK-NEXT:   fa4_pipe.step 2 lagging -> i32 {
    // CHECK-NEXT:     fa4_pipe.yield %[[J]] : i32
    %point = fa4_pipe.split_point %i in [%i, %i]
    scf.for %j = %i to %point step %i : i32 {
      %same = fa4_pipe.step 2 lagging -> i32 {
        fa4_pipe.yield %j : i32
      }
    }
  }
}

!pages = !fa4_tile.view<?x64x128xf16>
!lhs = tensor<8x32xbf16, #fa4_pipe.layout<mma, warps = 1>>
!codes = tensor<32x32xi8, #fa4_pipe.layout<mma_across, warps = 1, run = 4>>
!scales = tensor<32x4xf8E4M3FN, #fa4_pipe.layout<mma_across, warps = 1, run = 1 shared by 2>>

// CHECK-LABEL: fa4_tile.kernel @serving
fa4_tile.kernel @serving(%x: !pages) {
  %0 = fa4_pipe.ring ["a"] depth 1 : !shared
  // CHECK: %[[I:.+]] = fa4_tile.work_item
  // CHECK: %[[N:.+]] = fa4_tile.work_count
  // CHECK: fa4_pipe.copy_in %{{.+}}, %arg0[%[[I]], %[[I]], %[[I]]] then [%[[N]], %[[I]]] axis 1 valid %[[N]] evict last :
  // CHECK: fa4_pipe.copy_out %{{.+}}, %arg0[%[[I]], %[[I]], %[[I]]] axis 1 valid %[[N]] evict first :
  fa4_pipe.role "copy" warps 1 registers 24 copy tma {
    %i = fa4_tile.work_item
    %n = fa4_tile.work_count
    %a = fa4_pipe.slot %0[%i] : !shared
    fa4_pipe.copy_in %a, %x[%i, %i, %i] then [%n, %i] axis 1 valid %n evict last : !shared_slot, !pages
    fa4_pipe.copy_out %a, %x[%i, %i, %i] axis 1 valid %n evict first : !shared_slot, !pages
  }

  // CHECK:      %[[P:.+]] = fa4_pipe.warp_mma %[[A:.+]], %[[B:.+]] scales %[[S:.+]] times %{{.+}} :
  // CHECK-SAME:   tensor<8x32xbf16, #fa4_pipe.layout<mma, warps = 1>>,
  // CHECK-SAME:   tensor<32x32xi8, #fa4_pipe.layout<mma_across, warps = 1, run = 4>>,
  // CHECK-SAME:   tensor<32x4xf8E4M3FN, #fa4_pipe.layout<mma_across, warps = 1, run = 1 shared by 2>> -> tensor<8x64xf32>
  // CHECK:      fa4_pipe.warp_mma %[[A]], %{{.+}} transposed plus %[[P]] : {{.*}}, tensor<64x32xbf16> -> tensor<8x64xf32>
  fa4_pipe.role "warp" warps 1 registers 64 computes mma mma_sync {
    %i = fa4_tile.work_item
    %half = arith.constant 0.5 : f32
    %a, %b, %s, %wide = builtin.unrealized_conversion_cast %i : i32 to !lhs, !codes, !scales, tensor<64x32xbf16>
    %p = fa4_pipe.warp_mma %a, %b scales %s times %half : !lhs, !codes, !scales -> tensor<8x64xf32>
    %q = fa4_pipe.warp_mma %a, %wide transposed plus %p : !lhs, tensor<64x32xbf16> -> tensor<8x64xf32>
  }
}

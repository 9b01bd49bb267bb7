// RUN: fa4-opt %s --split-input-file --fa4-tile=chip=sm_90a --verify-diagnostics | FileCheck %s

// Bounds on the key need no other kernel, and no work for each element. That holds through
// quotients, absolute values and what is read for a whole sequence.
// CHECK-LABEL: func.func @solved
// CHECK:      fa4_host.launch @fa4_kernels::@fa4_attention_solved
// CHECK-NOT:  fa4_host.launch
// CHECK-NOT:  fa4_tile.map {{.*}}xi1> {
// CHECK:      fa4_tile.prefix_mask %{{.+}} inverted
// CHECK-NOT:  fa4_tile.map {{.*}}xi1> {
// CHECK:      fa4_tile.mask
!x = tensor<?x?x4x64xbf16>
func.func @solved(%x: !x, %prefixes: tensor<?xi64>) -> !x {
  %c3 = arith.constant 3 : i32
  %c48 = arith.constant 48 : i32
  %o = fa4.attention %x, %x, %x : (!x, !x, !x) -> !x
      mask_mod(%b: i32, %h: i32, %i: i32, %j: i32) {
    %row = arith.floordivsi %i, %c48 : i32
    %key_row = arith.divui %j, %c48 : i32
    %gap = arith.subi %row, %key_row : i32
    %distance = math.absi %gap : i32
    %near = arith.cmpi sle, %distance, %c3 : i32
    %sequence = arith.index_cast %b : i32 to index
    %prefix = tensor.extract %prefixes[%sequence] : tensor<?xi64>
    %key = arith.extsi %j : i32 to i64
    %early = arith.cmpi slt, %key, %prefix : i64
    %keep = arith.ori %near, %early : i1
    fa4.yield %keep : i1
  }
  return %o : !x
}

// -----

// A sum that may wrap is no bound, but the same sum in 64 bits is. Both rely on a limit on lengths.
// CHECK-LABEL: func.func @wraps
// CHECK:      fa4_host.require_equal {{.*}} "k's length", "at most the limit
// CHECK:      fa4_host.launch @fa4_kernels::@fa4_classify_wraps
// CHECK-LABEL: func.func @widened
// CHECK-NOT:  @fa4_classify
// CHECK:      fa4_host.launch @fa4_kernels::@fa4_attention_widened
!x = tensor<?x?x4x64xbf16>
func.func @wraps(%q: !x, %x: !x, %side: tensor<i32>) -> !x {
  %o = fa4.attention %q, %x, %x : (!x, !x, !x) -> !x
      mask_mod(%b: i32, %h: i32, %i: i32, %j: i32) {
    %right = tensor.extract %side[] : tensor<i32>
    %last = arith.addi %i, %right : i32
    %keep = arith.cmpi sle, %j, %last : i32
    fa4.yield %keep : i1
  }
  return %o : !x
}
func.func @widened(%x: !x, %side: tensor<i32>) -> !x {
  %o = fa4.attention %x, %x, %x : (!x, !x, !x) -> !x
      mask_mod(%b: i32, %h: i32, %i: i32, %j: i32) {
    %right = tensor.extract %side[] : tensor<i32>
    %wide = arith.extsi %right : i32 to i64
    %query = arith.extsi %i : i32 to i64
    %key = arith.extsi %j : i32 to i64
    %last = arith.addi %query, %wide : i64
    %keep = arith.cmpi sle, %key, %last : i64
    fa4.yield %keep : i1
  }
  return %o : !x
}

// -----

// Any other mask is classified, once for all heads if they share it. Its tiles are then listed
// for each kernel that runs.
// CHECK-LABEL: func.func @from_data
// CHECK:      %[[MAP:.+]] = fa4_host.launch @fa4_kernels::@fa4_classify_from_data
// CHECK-NOT:  @fa4_classify
// CHECK:      %[[FEW:.+]] = fa4_host.launch @fa4_kernels::@fa4_list_from_data{{.*}}, %[[MAP]] :
// CHECK:      %[[MANY:.+]] = fa4_host.launch @fa4_kernels::@fa4_list_from_data{{.*}}, %[[MAP]] :
// CHECK:      fa4_host.launch @fa4_kernels::@fa4_attention_from_data{{.*}}, %[[MANY]]{{[, ]}}
// CHECK:      fa4_host.launch @fa4_kernels::@fa4_extend_from_data{{.*}}, %[[FEW]]{{[, ]}}
!x = tensor<?x4x64xbf16>
func.func @from_data(%x: !x, %cu: tensor<?xi32>, %mask: tensor<?x?xi1>) -> !x {
  %o = fa4.attention %x, %x, %x cu_seqlens_q(%cu) cu_seqlens_k(%cu) mask(%mask)
      : (!x, !x, !x, tensor<?xi32>, tensor<?xi32>, tensor<?x?xi1>) -> !x
  return %o : !x
}

// -----

// CHECK-LABEL: func.func @two_layers
// CHECK:      fa4_host.require_equal {{.*}} "axis 1 of mask", "k's length"
// CHECK:      fa4_host.launch @fa4_kernels::@fa4_classify_two_layers
// CHECK:      fa4_host.require_equal {{.*}} "axis 3 of tile_map", "the blocks of keys"
// CHECK-NOT:  fa4_host.launch @fa4_kernels::@fa4_classify
!x = tensor<?x?x4x64xbf16>
!mask = tensor<?x?xi1>
!map = tensor<?x?x?x?xi8>
func.func @two_layers(%x: !x, %mask: !mask) -> !x {
  %map = fa4.classify %x, %x mask(%mask) : (!x, !x, !mask) -> !map
  %y = fa4.attention %x, %x, %x mask(%mask) tile_map(%map) : (!x, !x, !x, !mask, !map) -> !x
  %z = fa4.attention %y, %y, %y mask(%mask) tile_map(%map) : (!x, !x, !x, !mask, !map) -> !x
  return %z : !x
}

// -----

!x = tensor<?x?x4x64xbf16>
// expected-error @below {{a score_mod cannot capture an argument of type 'f32'; pass a tensor of rank 0}}
func.func @scalar(%x: !x, %value: f32) -> !x {
  %o = fa4.attention %x, %x, %x : (!x, !x, !x) -> !x
      score_mod(%score: f32, %b: i32, %h: i32, %i: i32, %j: i32) {
    fa4.yield %value : f32
  }
  return %o : !x
}

// -----

!x = tensor<?x?x4x64xbf16>
func.func @loaded(%x: !x, %memory: memref<f32>) -> !x {
  // expected-error @below {{'memref.load' op cannot be in a score_mod, which has no side effects}}
  %value = memref.load %memory[] : memref<f32>
  %o = fa4.attention %x, %x, %x : (!x, !x, !x) -> !x
      score_mod(%score: f32, %b: i32, %h: i32, %i: i32, %j: i32) {
    fa4.yield %value : f32
  }
  return %o : !x
}

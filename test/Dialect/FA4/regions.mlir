// RUN: fa4-opt %s | fa4-opt | FileCheck %s
// RUN: fa4-opt %s --mlir-print-op-generic | fa4-opt | FileCheck %s
// RUN: fa4-opt %s --emit-bytecode | fa4-opt | FileCheck %s
// RUN: fa4-opt %S/Inputs/regions-v3.mlirbc | FileCheck %s
// RUN: fa4-opt %s --fa4-build-regions | FileCheck %s --check-prefix=BUILT

!x = tensor<?x?x4x64xbf16>
!bias = tensor<4x1x?xbf16>
!mask = tensor<?x?xi1>
!map = tensor<?x?x?x?xi8>

// CHECK-LABEL: @everything
// CHECK:      %[[MAP:.+]] = fa4.classify %arg0, %arg0 mask(%arg2) :
// CHECK:      fa4.attention %arg0, %arg0, %arg0 scale(%arg4) bias(%arg1) mask(%arg2) sinks(%arg3) tile_map(%[[MAP]])
// CHECK-SAME: {causal, softcap = 3.000000e+01 : f32, window = array<i64: 100, -1>}
// CHECK-SAME: score_mod(%[[SCORE:[^:]+]]: f32, %{{[^:]+}}: i32, %{{[^:]+}}: i32, %{{[^:]+}}: i32, %{{[^:]+}}: i32) {
// CHECK-NEXT:   %[[NEGATED:.+]] = arith.negf %[[SCORE]]
// CHECK-NEXT:   fa4.yield %[[NEGATED]] : f32

// The order is scale, softcap, bias and then the user's function.
// BUILT-LABEL: @everything
// BUILT:      fa4.classify %arg0, %arg0 : {{.*}} mask_mod(
// BUILT:        tensor.extract %arg2[
// BUILT:      fa4.attention %arg0, %arg0, %arg0 sinks(%arg3) tile_map(%{{.+}}) {scale = 1.000000e+00 : f32}
// BUILT-SAME: score_mod(%[[DOT:[^:]+]]: f32,
// BUILT:        %[[SCALE:.+]] = tensor.extract %arg4[]
// BUILT:        %[[SCALED:.+]] = arith.mulf %[[DOT]], %[[SCALE]]
// BUILT:        %[[RATIO:.+]] = arith.divf %[[SCALED]], %[[CAP:.+]] :
// BUILT:        %[[TANH:.+]] = math.tanh %[[RATIO]]
// BUILT:        %[[CAPPED:.+]] = arith.mulf %[[TANH]], %[[CAP]]
// BUILT:        tensor.extract %arg1[%{{.+}}, %c0, %{{.+}}]
// BUILT:        %[[BIASED:.+]] = arith.addf %[[CAPPED]],
// BUILT:        arith.negf %[[BIASED]]
// BUILT:      } mask_mod(%[[B:[^:]+]]: i32, %{{[^:]+}}: i32, %[[I:[^:]+]]: i32, %[[J:[^:]+]]: i32) {
// BUILT:        tensor.extract %arg2[
// BUILT:        %[[OFFSET:.+]] = fa4.query_offset %[[B]]
// BUILT:        %[[POSITION:.+]] = arith.addi %[[I]], %[[OFFSET]]
// BUILT:        %[[BEHIND:.+]] = arith.subi %[[POSITION]], %[[J]]
// BUILT:        arith.cmpi sle, %[[BEHIND]], %c100_i32
// BUILT:        arith.cmpi sle, %[[J]],
func.func @everything(%x: !x, %bias: !bias, %mask: !mask, %sinks: tensor<4xf32>, %scale: tensor<f32>) -> !x {
  %map = fa4.classify %x, %x mask(%mask) : (!x, !x, !mask) -> !map
  %o = fa4.attention %x, %x, %x bias(%bias) mask(%mask) sinks(%sinks) scale(%scale) tile_map(%map)
      {causal, softcap = 30.0 : f32, window = array<i64: 100, -1>}
      : (!x, !x, !x, !bias, !mask, tensor<4xf32>, tensor<f32>, !map) -> !x
      score_mod(%score: f32, %b: i32, %h: i32, %i: i32, %j: i32) {
    %negated = arith.negf %score : f32
    fa4.yield %negated : f32
  }
  return %o : !x
}

// CHECK-LABEL: @top_left
// CHECK: {align = "top_left", causal}

// BUILT-LABEL: @top_left
// BUILT-NEXT: fa4.attention %arg0, %arg0, %arg0 : {{.*}} mask_mod(%{{[^:]+}}: i32, %{{[^:]+}}: i32, %[[I:[^:]+]]: i32, %[[J:[^:]+]]: i32) {
// BUILT-NEXT:   %[[KEEP:.+]] = arith.cmpi sle, %[[J]], %[[I]]
// BUILT-NEXT:   fa4.yield %[[KEEP]]
func.func @top_left(%x: !x) -> !x {
  %o = fa4.attention %x, %x, %x {causal, align = "top_left"} : (!x, !x, !x) -> !x
  return %o : !x
}

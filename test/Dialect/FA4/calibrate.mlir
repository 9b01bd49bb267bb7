// RUN: fa4-opt %s --fa4-calibrate | FileCheck %s
// The result survives bytecode and the generic form.
// RUN: fa4-opt %s --fa4-calibrate --emit-bytecode | fa4-opt --mlir-print-op-generic | fa4-opt | FileCheck %s
// RUN: fa4-opt %s --emit-bytecode | fa4-opt --fa4-calibrate | FileCheck %s

!q = tensor<?x?x4x64xbf16>
!kv = tensor<?x?x2x64xbf16>

// CHECK-LABEL: func @calibrated(
// CHECK-SAME:    %[[Q:[a-z0-9]+]]: {{[^,]*}}, %[[K:[a-z0-9]+]]: {{[^,]*}}, %[[V:[a-z0-9]+]]:
// CHECK-NEXT:  %[[QM:.*]] = fa4.mean %[[Q]] : {{.*}} -> tensor<?x4x64xf32>
// CHECK-NEXT:  %[[KM:.*]] = fa4.mean %[[K]] : {{.*}} -> tensor<?x2x64xf32>
// CHECK-NEXT:  fa4.quantize %[[K]] offset(%[[KM]]) {{.*}} -> (tensor<?x?x2x64xf4E2M1FN>, tensor<?x?x2x4xf8E4M3FN>, tensor<?x2xf32>)
// CHECK-NEXT:  %[[KD:.*]] = fa4.dequantize
// CHECK-NEXT:  fa4.quantize %[[Q]] offset(%[[QM]])
// CHECK-NEXT:  %[[QD:.*]] = fa4.dequantize
// CHECK-NEXT:  %[[QT:.*]] = fa4.project %[[Q]], %[[KM]] : {{.*}} -> tensor<?x4x?xf32>
// CHECK-NEXT:  %[[KT:.*]] = fa4.project %[[K]], %[[QM]] offset(%[[KM]]) : {{.*}} -> tensor<?x4x?xf32>
// CHECK-NEXT:  fa4.attention %[[QD]], %[[KD]], %[[V]] query_term(%[[QT]]) key_term(%[[KT]]) {scale = 2.500000e-01 : f32, wide_p}
func.func @calibrated(%q: !q, %k: !kv, %v: !kv) -> !q {
  %o = fa4.attention %q, %k, %v {qk_format = "nvfp4", scale = 0.25 : f32, wide_p} : (!q, !kv, !kv) -> !q
  return %o : !q
}

// The keys' mean is of those that query 31 sees, and each token has its own scale.
// CHECK-LABEL: func @masked(
// CHECK:       %[[QM:.*]] = fa4.mean %arg0 : {{.*}} mask_mod
// CHECK:       %[[KM:.*]] = fa4.mean %arg1 : {{.*}} mask_mod
// CHECK:         arith.constant 32 : i32
// CHECK-NEXT:    arith.minsi
// CHECK:       %[[EXACT:.*]], %[[EXACT_LSE:.*]] = fa4.attention %arg0, %arg1, %arg2 sinks(%arg3) {causal} : {{.*}} mask_mod
// CHECK:       fa4.quantize %arg1 offset(%[[KM]]) {{.*}} tensor<?x2x?xf32>)
// CHECK:       fa4.quantize %arg0 offset(%[[QM]]) {{.*}} tensor<?x4x?xf32>)
// CHECK:       %[[REST:.*]], %[[REST_LSE:.*]] = fa4.attention {{.*}} key_term(%{{[0-9]+}}) {causal} : {{.*}} mask_mod
// CHECK:       fa4.merge %[[EXACT]], %[[REST]], %[[EXACT_LSE]], %[[REST_LSE]]
func.func @masked(%q: !q, %k: !kv, %v: !kv, %sinks: tensor<4xf32>) -> !q {
  %o = fa4.attention %q, %k, %v sinks(%sinks) {causal, qk_format = "nvfp4"} : (!q, !kv, !kv, tensor<4xf32>) -> !q
  return %o : !q
}

// Nothing reads the whole of a cache.
// CHECK-LABEL: func @over_a_cache(
// CHECK-NEXT:  %[[K:.*]] = fa4.dequantize
// CHECK-NEXT:  fa4.quantize %arg0 : {{.*}} -> (tensor<?x?x4x64xf8E4M3FN>, tensor<?x4xf32>)
// CHECK-NEXT:  %[[Q:.*]] = fa4.dequantize
// CHECK-NEXT:  fa4.attention %[[Q]], %[[K]], %[[K]] :
func.func @over_a_cache(%q: !q, %codes: tensor<?x?x2x64xf8E4M3FN>, %scale: tensor<f32>) -> !q {
  %k = fa4.dequantize %codes, %scale : (tensor<?x?x2x64xf8E4M3FN>, tensor<f32>) -> !kv
  %o = fa4.attention %q, %k, %k {qk_format = "fp8"} : (!q, !kv, !kv) -> !q
  return %o : !q
}

!ints = tensor<?xi32>

// CHECK-LABEL: func @with_lengths(
// CHECK-NEXT:  %[[QM:.*]] = fa4.mean %arg0 :
// CHECK-NEXT:  %[[KM:.*]] = fa4.mean %arg1 lengths(%arg2)
// CHECK:       fa4.quantize %arg1 offset(%[[KM]]) lengths(%arg2) :
// CHECK:       fa4.quantize %arg0 offset(%[[QM]]) :
func.func @with_lengths(%q: !q, %k: !kv, %lengths: !ints) -> !q {
  %o = fa4.attention %q, %k, %k kv_lengths(%lengths) {qk_format = "fp8"} : (!q, !kv, !kv, !ints) -> !q
  return %o : !q
}

// Nothing is centred, and the packed side has a scale for each token.
// CHECK-LABEL: func @packed_keys(
// CHECK-NEXT:  fa4.quantize %arg1 cu_seqlens(%arg2) : {{.*}} -> (tensor<?x2x64xf8E4M3FN>, tensor<2x?xf32>)
// CHECK-NEXT:  fa4.dequantize
// CHECK-NEXT:  fa4.quantize %arg0 : {{.*}} -> (tensor<?x?x4x64xf8E4M3FN>, tensor<?x4xf32>)
func.func @packed_keys(%q: !q, %k: tensor<?x2x64xbf16>, %cu: !ints) -> !q {
  %o = fa4.attention %q, %k, %k cu_seqlens_k(%cu) {qk_format = "fp8"}
      : (!q, tensor<?x2x64xbf16>, tensor<?x2x64xbf16>, !ints) -> !q
  return %o : !q
}

!lse = tensor<?x4x?xf32>

// CHECK-LABEL: func @gradients(
// CHECK-SAME:    %[[Q:[a-z0-9]+]]: {{[^,]*}}, %[[K:[a-z0-9]+]]:
// CHECK-NEXT:  %[[QM:.*]] = fa4.mean %[[Q]]
// CHECK-NEXT:  %[[KM:.*]] = fa4.mean %[[K]]
// CHECK:       %[[KD:.*]] = fa4.dequantize {{.*}}xbf16>
// CHECK:       %[[QD:.*]] = fa4.dequantize {{.*}}x64xf32>
// CHECK-NEXT:  %[[QS:.*]] = fa4.shift %[[QD]], %[[QM]]
// CHECK-NEXT:  %[[KS:.*]] = fa4.shift %[[KD]], %[[KM]]
// CHECK-NEXT:  %[[QT:.*]] = fa4.project %[[Q]], %[[KM]] :
// CHECK-NEXT:  %[[KT:.*]] = fa4.project %[[K]], %[[QM]] offset(%[[KS]])
// CHECK-NEXT:  fa4.attention_backward %{{.*}}, %[[QS]], %[[KD]], {{.*}} query_term(%[[QT]]) key_term(%[[KT]]) :
func.func @gradients(%q: !q, %k: !kv, %v: !kv, %o: !q, %lse: !lse) -> !q {
  %g:3 = fa4.attention_backward %o, %q, %k, %v, %o, %lse {qk_format = "nvfp4"}
      : (!q, !q, !kv, !kv, !q, !lse) -> (!q, !kv, !kv)
  return %g#0 : !q
}

// Both parts take centred keys, and only the gradient that is used is summed.
// CHECK-LABEL: func @masked_gradients(
// CHECK:       %[[CENTRED:.*]] = fa4.shift %arg1, %{{.*}} {negated}
// CHECK:       %[[EXACT:.*]]:3 = fa4.attention_backward %arg3, %arg0, %[[CENTRED]],
// CHECK:       %[[REST:.*]]:3 = fa4.attention_backward
// CHECK:       %[[DQ:.*]] = fa4.add %[[EXACT]]#0, %[[REST]]#0
// CHECK-NEXT:  return %[[DQ]]
func.func @masked_gradients(%q: !q, %k: !kv, %v: !kv, %o: !q, %lse: !lse) -> !q {
  %g:3 = fa4.attention_backward %o, %q, %k, %v, %o, %lse {causal, qk_format = "nvfp4"}
      : (!q, !q, !kv, !kv, !q, !lse) -> (!q, !kv, !kv)
  return %g#0 : !q
}

// CHECK-LABEL: func @rounded_values(
// CHECK-NEXT:  %[[V:.*]] = fa4.fake_quantize %arg2 {format = "nvfp4"}
// CHECK-NEXT:  fa4.attention %arg0, %arg1, %[[V]] {pv_format = "nvfp4"}
func.func @rounded_values(%q: !q, %k: !kv, %v: !kv) -> !q {
  %o = fa4.attention %q, %k, %v {pv_format = "nvfp4"} : (!q, !kv, !kv) -> !q
  return %o : !q
}

// RUN: fa4-opt %s --resolve-shaped-type-result-dims --canonicalize --cse | FileCheck %s --implicit-check-not=fa4.

!q = tensor<?x?x4x64xbf16>
!kv = tensor<?x?x2x64xbf16>
!lse = tensor<?x4x?xf32>

// CHECK-LABEL: @attention
// CHECK-DAG:   %[[BATCH:.*]] = tensor.dim %arg0, %c0
// CHECK-DAG:   %[[QUERIES:.*]] = tensor.dim %arg0, %c1
// CHECK-DAG:   %[[KEYS:.*]] = tensor.dim %arg1, %c1
// CHECK:       return %[[BATCH]], %[[QUERIES]], %[[KEYS]]
func.func @attention(%q: !q, %kv: !kv) -> (index, index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %o, %lse = fa4.attention %q, %kv, %kv : (!q, !kv, !kv) -> (!q, !lse)
  %g:3 = fa4.attention_backward %o, %q, %kv, %kv, %o, %lse : (!q, !q, !kv, !kv, !q, !lse) -> (!q, !kv, !kv)
  %batch = tensor.dim %o, %c0 : !q
  %queries = tensor.dim %lse, %c2 : !lse
  %keys = tensor.dim %g#2, %c1 : !kv
  return %batch, %queries, %keys : index, index, index
}

// CHECK-LABEL: @packed
// CHECK:       %[[TOKENS:.*]] = tensor.dim %arg0, %c0
// CHECK:       return %[[TOKENS]]
func.func @packed(%q: tensor<?x4x64xbf16>, %kv: !kv, %cu: tensor<?xi32>) -> index {
  %c1 = arith.constant 1 : index
  %o, %lse = fa4.attention %q, %kv, %kv cu_seqlens_q(%cu)
      : (tensor<?x4x64xbf16>, !kv, !kv, tensor<?xi32>) -> (tensor<?x4x64xbf16>, tensor<4x?xf32>)
  %tokens = tensor.dim %lse, %c1 : tensor<4x?xf32>
  return %tokens : index
}

// CHECK-LABEL: @calibration
// CHECK-DAG:   %[[BATCH:.*]] = tensor.dim %arg0, %c0
// CHECK-DAG:   %[[TOKENS:.*]] = tensor.dim %arg0, %c1
// CHECK:       return %[[BATCH]], %[[BATCH]], %[[TOKENS]]
func.func @calibration(%x: !kv) -> (index, index, index) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %mean = fa4.mean %x : (!kv) -> tensor<?x2x64xf32>
  %codes, %global = fa4.quantize %x : (!kv) -> (tensor<?x?x2x64xf8E4M3FN>, tensor<?x2xf32>)
  %values = fa4.dequantize %codes, %global : (tensor<?x?x2x64xf8E4M3FN>, tensor<?x2xf32>) -> !kv
  %shifted = fa4.shift %values, %mean : (!kv, tensor<?x2x64xf32>) -> !kv
  %term = fa4.project %shifted, %mean : (!kv, tensor<?x2x64xf32>) -> !lse
  %means = tensor.dim %mean, %c0 : tensor<?x2x64xf32>
  %scales = tensor.dim %global, %c0 : tensor<?x2xf32>
  %tokens = tensor.dim %term, %c2 : !lse
  return %means, %scales, %tokens : index, index, index
}

// CHECK-LABEL: @serving
// CHECK-DAG:   %[[QUERIES:.*]] = tensor.dim %arg1, %c3
// CHECK-DAG:   %[[PAGES:.*]] = tensor.dim %arg2, %c0
// CHECK:       return %[[QUERIES]], %[[PAGES]]
func.func @serving(%outs: tensor<3x?x?x4x64xf32>, %lses: tensor<3x?x4x?xf32>,
                   %cache: tensor<?x16x4x64xbf16>, %slots: tensor<?x?xi32>) -> (index, index) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %o, %lse = fa4.merge %outs, %lses : (tensor<3x?x?x4x64xf32>, tensor<3x?x4x?xf32>) -> (!q, !lse)
  %updated = fa4.append %o, %slots, %cache : (!q, tensor<?x?xi32>, tensor<?x16x4x64xbf16>) -> tensor<?x16x4x64xbf16>
  %queries = tensor.dim %lse, %c2 : !lse
  %pages = tensor.dim %updated, %c0 : tensor<?x16x4x64xbf16>
  return %queries, %pages : index, index
}

// RUN: fa4-opt %s | fa4-opt | FileCheck %s
// RUN: fa4-opt %s --mlir-print-op-generic | fa4-opt | FileCheck %s
// RUN: fa4-opt %s --emit-bytecode | fa4-opt | FileCheck %s
// RUN: fa4-opt %S/Inputs/serving-v3.mlirbc | FileCheck %s
// RUN: fa4-opt %s --fa4-decompose | not grep 'fa4[.]'
// RUN: fa4-opt %examples/paged_decode.mlir --fa4-decompose | not grep 'fa4[.]'

!q = tensor<?x4x64xbf16>
!lse = tensor<4x?xf32>
!new = tensor<?x2x64xbf16>
!kv = tensor<?x16x2x64xbf16>
!codes = tensor<?x16x2x64xf4E2M1FN>
!scales = tensor<?x16x2x4xf8E4M3FN>
!ints = tensor<?xi32>

// CHECK-LABEL: @paged
// CHECK-NEXT: fa4.append %arg1, %arg2, %arg3 scales(%arg4) global_scale(%arg5) {scale_layout = "interleaved"}
// CHECK-NEXT: fa4.dequantize {{.*}} {scale_layout = "interleaved"}
// CHECK-NEXT: fa4.attention {{.*}} kv_lengths(%arg7) page_table(%arg8) cu_seqlens_q(%arg6)
// CHECK-SAME: {causal, l2_hints = false, l2_order = true, max_seqlen_k = 4096 : i64, max_seqlen_q = 0 : i64,
// CHECK-SAME: num_splits = 8 : i64, qk_format = "nvfp4"}
func.func @paged(%q: !q, %new: !new, %slots: !ints, %codes: !codes, %scales: !scales, %global: tensor<f32>,
                 %cu: !ints, %lengths: !ints, %table: tensor<?x?xi32>) -> (!q, !lse) {
  %c, %s = fa4.append %new, %slots, %codes scales(%scales) global_scale(%global) {scale_layout = "interleaved"}
      : (!new, !ints, !codes, !scales, tensor<f32>) -> (!codes, !scales)
  %kv = fa4.dequantize %c, %s, %global {scale_layout = "interleaved"} : (!codes, !scales, tensor<f32>) -> !kv
  %o, %lse = fa4.attention %q, %kv, %kv cu_seqlens_q(%cu) kv_lengths(%lengths) page_table(%table)
      {causal, qk_format = "nvfp4", max_seqlen_q = 0, max_seqlen_k = 4096, num_splits = 8, l2_order = true, l2_hints = false}
      : (!q, !kv, !kv, !ints, !ints, tensor<?x?xi32>) -> (!q, !lse)
  return %o, %lse : !q, !lse
}

// CHECK-LABEL: @merged
// CHECK-NEXT: fa4.merge %arg0, %arg1 : (tensor<?x?x4x64xf32>, tensor<?x4x?xf32>) -> (tensor<?x4x64xbf16>, tensor<4x?xf32>)
func.func @merged(%outs: tensor<?x?x4x64xf32>, %lses: tensor<?x4x?xf32>) -> (!q, !lse) {
  %o, %lse = fa4.merge %outs, %lses : (tensor<?x?x4x64xf32>, tensor<?x4x?xf32>) -> (!q, !lse)
  return %o, %lse : !q, !lse
}

// CHECK-LABEL: @valid_tokens
// CHECK-NEXT: fa4.mean %arg0 lengths(%arg2)
// CHECK-NEXT: fa4.quantize %arg1 lengths(%arg2) cu_seqlens(%arg3)
func.func @valid_tokens(%x: !kv, %packed: !new, %lengths: !ints, %cu: !ints) -> (tensor<?x2x64xf32>, tensor<f32>) {
  %mean = fa4.mean %x lengths(%lengths) : (!kv, !ints) -> tensor<?x2x64xf32>
  %codes, %global = fa4.quantize %packed lengths(%lengths) cu_seqlens(%cu)
      : (!new, !ints, !ints) -> (tensor<?x2x64xf8E4M3FN>, tensor<f32>)
  return %mean, %global : tensor<?x2x64xf32>, tensor<f32>
}

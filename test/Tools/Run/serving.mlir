// The streaming kernels with index operands agree with --fa4-decompose, on both chips.

// DEFINE: %{name} =
// DEFINE: %{flags} =
// DEFINE: %{run} = fa4-run %s --function=%{name} --check --simulate --batch=3 --queries=11 --keys=70 %{flags}
// DEFINE: %{check} = %{run} --chip=sm_100a | FileCheck %s --check-prefix=%{name} \
// DEFINE:   && %{run} --chip=sm_90a | FileCheck %s --check-prefix=%{name}

// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: %python -c "import numpy as np; \
// RUN:   np.save('slots', np.int32([5, -1, 2**31 - 1, -2**31, 256, 255, 17])); \
// RUN:   np.save('lengths', np.int32([-3, 1000, 9, 0, 4, 2])); \
// RUN:   np.save('cu', np.int32([3, 20, 31, 50, 50, 58, 61])); \
// RUN:   np.save('wild', np.int32([-9, 2**31 - 1]))"

!ints = tensor<?xi32>
!one = tensor<f32>
!k = tensor<?x2x96xbf16>
!v = tensor<?x3x40xf16>
!k4 = tensor<?x16x2x96xf4E2M1FN>
!ks = tensor<?x16x2x6xf8E4M3FN>
!v16 = tensor<?x16x3x40xf16>

// The two caches of one kernel differ in everything but their slots.
// REDEFINE: %{name} = unlike
// RUN: %{check}
// REDEFINE: %{flags} = --input=slots=slots.npy
// RUN: %{check}
// REDEFINE: %{flags} =
// unlike-COUNT-3: [16, 16, {{.*}} differing {{codes|bytes}} 0.00e+00
func.func @unlike(%slots: !ints, %k: !k, %v: !v, %k4: !k4, %ks: !ks, %global: !one, %offset: tensor<2x96xf32>,
                  %v16: !v16) -> (!k4, !ks, !v16) {
  %a, %as = fa4.append %k, %slots, %k4 scales(%ks) global_scale(%global) offset(%offset)
      : (!k, !ints, !k4, !ks, !one, tensor<2x96xf32>) -> (!k4, !ks)
  %b = fa4.append %v, %slots, %v16 : (!v, !ints, !v16) -> !v16
  return %a, %as, %b : !k4, !ks, !v16
}

!batch = tensor<?x?x2x64xf32>
!slots = tensor<?x?xi32>
!bytes = tensor<?x?x2x32xi8>
!fp8 = tensor<?x?x2x64xf8E4M3FN>
!e8m0 = tensor<?x?x2x2xf8E8M0FNU>

// REDEFINE: %{name} = batched
// RUN: %{check}
// batched-COUNT-5: differing codes 0.00e+00
func.func @batched(%x: !batch, %slots: !slots, %global: !one, %c4: !bytes, %s4: !e8m0, %c8: !fp8, %s8: !e8m0, %c: !fp8)
    -> (!bytes, !e8m0, !fp8, !e8m0, !fp8) {
  %a, %as = fa4.append %x, %slots, %c4 scales(%s4) global_scale(%global) : (!batch, !slots, !bytes, !e8m0, !one) -> (!bytes, !e8m0)
  %b, %bs = fa4.append %x, %slots, %c8 scales(%s8) global_scale(%global) : (!batch, !slots, !fp8, !e8m0, !one) -> (!fp8, !e8m0)
  %d = fa4.append %x, %slots, %c global_scale(%global) : (!batch, !slots, !fp8, !one) -> !fp8
  return %a, %as, %b, %bs, %d : !bytes, !e8m0, !fp8, !e8m0, !fp8
}

!wide = tensor<?x16x2x96xf32>
!k8 = tensor<?x16x2x96xf8E4M3FN>
!k8s = tensor<?x16x2x3xf8E8M0FNU>

// REDEFINE: %{name} = interleaved
// RUN: %{check}
// interleaved-COUNT-2: differing codes 0.00e+00
// interleaved-COUNT-2: relative L2 error 0.00e+00
func.func @interleaved(%k: !k, %slots: !ints, %k4: !k4, %ks: !ks, %k8: !k8, %k8s: !k8s, %global: !one) -> (!ks, !k8s, !wide, !wide) {
  %a, %as = fa4.append %k, %slots, %k4 scales(%ks) global_scale(%global) {scale_layout = "interleaved"}
      : (!k, !ints, !k4, !ks, !one) -> (!k4, !ks)
  %x = fa4.dequantize %a, %as, %global {scale_layout = "interleaved"} : (!k4, !ks, !one) -> !wide
  %b, %bs = fa4.append %k, %slots, %k8 scales(%k8s) global_scale(%global) {scale_layout = "interleaved"}
      : (!k, !ints, !k8, !k8s, !one) -> (!k8, !k8s)
  %y = fa4.dequantize %b, %bs, %global {scale_layout = "interleaved"} : (!k8, !k8s, !one) -> !wide
  return %as, %bs, %x, %y : !ks, !k8s, !wide, !wide
}

!means = tensor<?x2x64xf32>
!each = tensor<?x2xf32>

// REDEFINE: %{name} = shortened
// RUN: %{check}
// REDEFINE: %{flags} = --input=lengths=lengths.npy
// RUN: %{check}
// REDEFINE: %{flags} =
// shortened:      relative L2 error {{.*}}e-0{{[78]}}
// shortened-NEXT: differing codes 0.00e+00
// shortened-NEXT: relative L2 error 0.00e+00
func.func @shortened(%x: !batch, %lengths: !ints, %offset: !means) -> (!means, !fp8, !each) {
  %mean = fa4.mean %x lengths(%lengths) : (!batch, !ints) -> !means
  %codes, %global = fa4.quantize %x offset(%offset) lengths(%lengths) : (!batch, !means, !ints) -> (!fp8, !each)
  return %mean, %codes, %global : !means, !fp8, !each
}

!packed = tensor<?x2x96xf8E4M3FN>

// REDEFINE: %{name} = gaps
// RUN: %{check}
// REDEFINE: %{flags} = --input=lengths=lengths.npy --input=cu=cu.npy
// RUN: %{check}
// gaps:      differing codes 0.00e+00
// gaps-NEXT: relative L2 error 0.00e+00
func.func @gaps(%k: !k, %lengths: !ints, %cu: !ints) -> (!packed, !one) {
  %codes, %global = fa4.quantize %k lengths(%lengths) cu_seqlens(%cu) : (!k, !ints, !ints) -> (!packed, !one)
  return %codes, %global : !packed, !one
}

// REDEFINE: %{name} = packed
// REDEFINE: %{flags} = --input=cu=cu.npy
// RUN: %{check}
// REDEFINE: %{flags} = --input=cu=wild.npy
// RUN: %{check}
// packed:      differing codes 0.00e+00
// packed-NEXT: relative L2 error 0.00e+00
// packed-NEXT: f32[4, {{.*}} relative L2 error {{.*}}e-0{{[78]}}
func.func @packed(%k: !k, %cu: !ints, %offset: tensor<2x96xf32>, %vectors: tensor<4x96xf32>) -> (!packed, !one, tensor<4x?xf32>) {
  %codes, %global = fa4.quantize %k offset(%offset) cu_seqlens(%cu) : (!k, tensor<2x96xf32>, !ints) -> (!packed, !one)
  %terms = fa4.project %k, %vectors offset(%offset) : (!k, tensor<4x96xf32>, tensor<2x96xf32>) -> tensor<4x?xf32>
  return %codes, %global, %terms : !packed, !one, tensor<4x?xf32>
}

// Index operands that disagree are refused on the host.
// RUN: not fa4-run %s --function=gaps --simulate --input=lengths=slots.npy --input=cu=cu.npy 2>&1 | FileCheck %s --check-prefix=COUNT
// COUNT: the number of offsets

!q = tensor<?x?x4x64xbf16>
!kv = tensor<?x?x2x64xbf16>
!packed_q = tensor<?x4x64xbf16>
!packed_kv = tensor<?x2x64xbf16>

// REDEFINE: %{name} = calibrated
// REDEFINE: %{flags} =
// RUN: %{check}
// calibrated: bf16[3, 11, 4, 64], {{.*}}: ok
// calibrated: bf16[33, 4, 64], {{.*}}: ok
func.func @calibrated(%q: !q, %kv: !kv, %pq: !packed_q, %pkv: !packed_kv, %lengths: !ints, %cu_q: !ints, %cu_k: !ints)
    -> (!q, !packed_q) {
  %a = fa4.attention %q, %kv, %kv kv_lengths(%lengths) {causal, qk_format = "nvfp4"} : (!q, !kv, !kv, !ints) -> !q
  %b = fa4.attention %pq, %pkv, %pkv cu_seqlens_q(%cu_q) cu_seqlens_k(%cu_k) {causal, qk_format = "nvfp4"}
      : (!packed_q, !packed_kv, !packed_kv, !ints, !ints) -> !packed_q
  return %a, %b : !q, !packed_q
}

!out = tensor<?x4x64xf32>

// REDEFINE: %{name} = merged
// RUN: %{check}
// merged: f32[33, 4, 64], relative L2 error {{.*}}: ok
// merged: f32[4, 33], largest absolute error {{.*}}: ok
func.func @merged(%outs: tensor<?x?x4x64xf32>, %lses: tensor<?x4x?xf32>) -> (!out, tensor<4x?xf32>) {
  %o, %lse = fa4.merge %outs, %lses : (tensor<?x?x4x64xf32>, tensor<?x4x?xf32>) -> (!out, tensor<4x?xf32>)
  return %o, %lse : !out, tensor<4x?xf32>
}

// RUN: fa4-run %examples/paged_decode.mlir --check --simulate --batch=2 --keys=40 | FileCheck %s --check-prefix=EXAMPLE
// EXAMPLE:         bf16[2, 1, 32, 128], {{.*}}: ok
// EXAMPLE-COUNT-4: [7, 16, 8, {{.*}} differing codes 0.00e+00

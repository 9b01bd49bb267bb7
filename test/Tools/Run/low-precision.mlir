// The kernels of each op agree with --fa4-decompose, on both chips.

// DEFINE: %{name} =
// DEFINE: %{check} = fa4-run %s --function=%{name} --check --simulate --batch=2 --chip=sm_100a | FileCheck %s --check-prefix=%{name} \
// DEFINE:   && fa4-run %s --function=%{name} --check --simulate --batch=2 --chip=sm_90a | FileCheck %s --check-prefix=%{name}

// RUN: fa4-run %examples/fp4_qk.mlir --check --simulate | FileCheck %s --check-prefix=EXAMPLE
// EXAMPLE: (bound 4e-03): ok

!q = tensor<?x?x4x64xbf16>
!kv = tensor<?x?x2x64xbf16>
!lse = tensor<?x4x?xf32>
!fp4 = tensor<?x?x2x64xf4E2M1FN>
!bytes = tensor<?x?x2x32xi8>
!fp8 = tensor<?x?x2x64xf8E4M3FN>
!e4m3 = tensor<?x?x2x4xf8E4M3FN>
!e8m0 = tensor<?x?x2x2xf8E8M0FNU>
!one = tensor<f32>
!each = tensor<?x2xf32>

// REDEFINE: %{name} = formats
// RUN: %{check}
// formats-COUNT-7: differing codes 0.00e+00
// formats-COUNT-2: relative L2 error 0.00e+00
func.func @formats(%x: !kv, %given: !each, %offset: tensor<2x64xf32>)
    -> (!fp4, !e4m3, !bytes, !e8m0, !fp8, !e8m0, !fp8, !each, !one) {
  %a, %as, %ag = fa4.quantize %x offset(%offset) : (!kv, tensor<2x64xf32>) -> (!fp4, !e4m3, !each)
  %b, %bs, %bg = fa4.quantize %x global_scale(%given) : (!kv, !each) -> (!bytes, !e8m0, !each)
  %c, %cs, %cg = fa4.quantize %x : (!kv) -> (!fp8, !e8m0, !one)
  %d, %dg = fa4.quantize %x : (!kv) -> (!fp8, !one)
  return %a, %as, %b, %bs, %c, %cs, %d, %ag, %dg : !fp4, !e4m3, !bytes, !e8m0, !fp8, !e8m0, !fp8, !each, !one
}

// REDEFINE: %{name} = widened
// RUN: %{check}
// widened-COUNT-2: relative L2 error 0.00e+00
func.func @widened(%codes: !fp8, %scales: !e8m0, %each: !each, %row: tensor<96xf32>) -> (!kv, tensor<96xf16>) {
  %x = fa4.dequantize %codes, %scales, %each : (!fp8, !e8m0, !each) -> !kv
  %c, %g = fa4.quantize %row : (tensor<96xf32>) -> (tensor<96xf8E4M3FN>, !one)
  %y = fa4.dequantize %c, %g : (tensor<96xf8E4M3FN>, !one) -> tensor<96xf16>
  return %x, %y : !kv, tensor<96xf16>
}

// REDEFINE: %{name} = statistics
// RUN: %{check}
// statistics-COUNT-2: relative L2 error {{.*}}e-0{{[78]}}
func.func @statistics(%x: tensor<?x?x2x40xf32>, %vectors: tensor<4x40xf32>) -> (tensor<?x2x40xf32>, !lse) {
  %mean = fa4.mean %x : (tensor<?x?x2x40xf32>) -> tensor<?x2x40xf32>
  %terms = fa4.project %x, %vectors offset(%mean)
      : (tensor<?x?x2x40xf32>, tensor<4x40xf32>, tensor<?x2x40xf32>) -> !lse
  return %mean, %terms : tensor<?x2x40xf32>, !lse
}

// REDEFINE: %{name} = terms
// RUN: %{check}
// terms: [2, 77, 4, 64], {{.*}}: ok
// terms: largest absolute error {{.*}}: ok
func.func @terms(%q: !q, %k: !kv, %v: !kv, %rows: !lse, %columns: !lse) -> (!q, !lse) {
  %o, %lse = fa4.attention %q, %k, %v query_term(%rows) key_term(%columns) {causal}
      : (!q, !kv, !kv, !lse, !lse) -> (!q, !lse)
  return %o, %lse : !q, !lse
}

// REDEFINE: %{name} = calibrated
// RUN: %{check}
// calibrated: (bound 4e-02): ok
// calibrated: largest absolute error {{.*}}: ok
func.func @calibrated(%q: !q, %k: !kv, %codes: !fp8, %scale: !one) -> (!q, !lse) {
  %v = fa4.dequantize %codes, %scale : (!fp8, !one) -> !kv
  %o, %lse = fa4.attention %q, %k, %v {qk_format = "nvfp4"} : (!q, !kv, !kv) -> (!q, !lse)
  return %o, %lse : !q, !lse
}

// REDEFINE: %{name} = searched
// RUN: %{check}
// searched-COUNT-7: differing codes 0.00e+00
// searched: relative L2 error 0.00e+00
func.func @searched(%x: !kv) -> (!fp4, !e4m3, !bytes, !e8m0, !fp8, !e8m0, tensor<?x?x2x64xf8E5M2>, tensor<?x2x?xf32>) {
  %a, %as, %ag = fa4.quantize %x {search} : (!kv) -> (!fp4, !e4m3, tensor<?x2x?xf32>)
  %b, %bs, %bg = fa4.quantize %x {search} : (!kv) -> (!bytes, !e8m0, !one)
  %c, %cs, %cg = fa4.quantize %x {search} : (!kv) -> (!fp8, !e8m0, !one)
  %d, %dg = fa4.quantize %x : (!kv) -> (tensor<?x?x2x64xf8E5M2>, tensor<2xf32>)
  return %a, %as, %b, %bs, %c, %cs, %d, %ag : !fp4, !e4m3, !bytes, !e8m0, !fp8, !e8m0, tensor<?x?x2x64xf8E5M2>, tensor<?x2x?xf32>
}

// REDEFINE: %{name} = masked
// RUN: %{check}
// masked: (bound 4e-03): ok
// masked: largest absolute error {{.*}}: ok
func.func @masked(%q: !q, %k: !kv, %v: !kv) -> (!q, !lse) {
  %o, %lse = fa4.attention %q, %k, %v {causal, qk_format = "nvfp4"} : (!q, !kv, !kv) -> (!q, !lse)
  return %o, %lse : !q, !lse
}

// REDEFINE: %{name} = descaled
// RUN: %{check}
// descaled: (bound 4e-03): ok
func.func @descaled(%q: !q, %k: !kv, %v: !kv, %a: !each, %b: !each, %c: !each) -> !q {
  %o = fa4.attention %q, %k, %v q_descale(%a) k_descale(%b) v_descale(%c) : (!q, !kv, !kv, !each, !each, !each) -> !q
  return %o : !q
}

// REDEFINE: %{name} = sums
// RUN: %{check}
// sums-COUNT-3: relative L2 error 0.00e+00
func.func @sums(%k: !kv, %v: !kv, %odd: tensor<3x5xf16>, %scalar: !one) -> (!kv, tensor<3x5xf16>, !one) {
  %a = fa4.add %k, %v : !kv
  %b = fa4.add %odd, %odd : tensor<3x5xf16>
  %c = fa4.add %scalar, %scalar : !one
  return %a, %b, %c : !kv, tensor<3x5xf16>, !one
}

// REDEFINE: %{name} = along_tokens
// RUN: %{check}
// along_tokens-COUNT-3: relative L2 error 0.00e+00
func.func @along_tokens(%v: !kv) -> (!kv, !kv, !kv) {
  %a = fa4.fake_quantize %v {format = "nvfp4"} : (!kv) -> !kv
  %b = fa4.fake_quantize %v {format = "mxfp4"} : (!kv) -> !kv
  %c = fa4.fake_quantize %v {format = "fp8"} : (!kv) -> !kv
  return %a, %b, %c : !kv, !kv, !kv
}

// REDEFINE: %{name} = rounded_pv
// RUN: %{check}
// rounded_pv: relative L2 error {{.*}}: ok
func.func @rounded_pv(%q: !q, %k: !kv, %v: !kv) -> !q {
  %o = fa4.attention %q, %k, %v {pv_format = "nvfp4"} : (!q, !kv, !kv) -> !q
  return %o : !q
}

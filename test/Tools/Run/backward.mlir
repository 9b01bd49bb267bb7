// The gradients' kernels agree with the decomposition.

// RUN: fa4-run %examples/backward.mlir --simulate --check | FileCheck %s
// RUN: fa4-run %s --function=programmed --simulate --check --chip=sm_90a --batch=2 | FileCheck %s --check-prefixes=CHECK,BIAS
// RUN: fa4-opt %s --canonicalize | fa4-run - --function=quantized --simulate --check --chip=sm_90a | FileCheck %s
// CHECK-COUNT-3: output {{.}}: {{.*}}: ok
// BIAS:          output 3: f32[4, 1, 200], {{.*}}: ok

!q = tensor<?x?x4x40xf16>
!kv = tensor<?x?x2x40xf16>
!lse = tensor<?x4x?xf32>
!bias = tensor<4x1x?xf32>

func.func @programmed(%q: !q, %k: !kv, %v: !kv, %dout: !q, %bias: !bias) -> (!q, !kv, !kv, !bias) {
  %o, %lse = fa4.attention %q, %k, %v bias(%bias) {softcap = 4.0 : f32, window = array<i64: 90, 3>}
      : (!q, !kv, !kv, !bias) -> (!q, !lse)
      score_mod(%score: f32, %b: i32, %h: i32, %i: i32, %j: i32) {
    %wave = math.sin %score : f32
    %sum = arith.addf %score, %wave : f32
    fa4.yield %sum : f32
  }
  %g:4 = fa4.attention_backward %dout, %q, %k, %v, %o, %lse bias(%bias)
      {softcap = 4.0 : f32, window = array<i64: 90, 3>}
      : (!q, !q, !kv, !kv, !q, !lse, !bias) -> (!q, !kv, !kv, !bias)
      score_mod(%score: f32, %b: i32, %h: i32, %i: i32, %j: i32) {
    %wave = math.sin %score : f32
    %sum = arith.addf %score, %wave : f32
    fa4.yield %sum : f32
  }
  return %g#0, %g#1, %g#2, %g#3 : !q, !kv, !kv, !bias
}

!x = tensor<?x?x2x64xbf16>
!rows = tensor<?x2x?xf32>

// Canonicalization moves the slope out of its region.
func.func @quantized(%q: !x, %k: !x, %v: !x, %dout: !x) -> (!x, !x, !x) {
  %o, %lse = fa4.attention %q, %k, %v {qk_format = "nvfp4"} : (!x, !x, !x) -> (!x, !rows)
  %g:3 = fa4.attention_backward %dout, %q, %k, %v, %o, %lse {qk_format = "nvfp4"}
      : (!x, !x, !x, !x, !x, !rows) -> (!x, !x, !x)
      score_mod(%score: f32, %b: i32, %h: i32, %i: i32, %j: i32) {
    %two = arith.constant 2.0 : f32
    fa4.yield %score slope(%two) : f32
  }
  return %g#0, %g#1, %g#2 : !x, !x, !x
}

// Dropout and the gradients of learned tensors agree with the decomposition.

// RUN: fa4-run %s --function=dropped --simulate --check --chip=sm_90a --batch=2 | FileCheck %s --check-prefix=FOUR
// RUN: fa4-run %s --function=dropped --simulate --check --chip=sm_100a --batch=2 | FileCheck %s --check-prefix=FOUR
// RUN: fa4-opt %s --emit-bytecode | fa4-opt --mlir-print-op-generic \
// RUN:   | fa4-run - --function=learned --simulate --check --chip=sm_90a | FileCheck %s --check-prefix=FIVE
// RUN: fa4-run %s --function=values_alone --simulate --check --chip=sm_90a | FileCheck %s --check-prefix=ONE
// RUN: fa4-run %s --function=values_alone --simulate --check --chip=sm_100a | FileCheck %s --check-prefix=ONE
// ONE:          output 0: {{.*}}: ok
// FOUR-COUNT-4: output {{.}}: {{.*}}: ok
// FIVE-COUNT-5: output {{.}}: {{.*}}: ok

!x = tensor<?x?x2x64xbf16>
!lse = tensor<?x2x?xf32>

func.func @dropped(%q: !x, %k: !x, %v: !x, %dout: !x, %lengths: tensor<?xi32>, %seed: tensor<i64>) -> (!x, !x, !x, !x) {
  %o, %lse = fa4.attention %q, %k, %v kv_lengths(%lengths) seed(%seed) {dropout_p = 0.25 : f32}
      : (!x, !x, !x, tensor<?xi32>, tensor<i64>) -> (!x, !lse)
  %g:3 = fa4.attention_backward %dout, %q, %k, %v, %o, %lse kv_lengths(%lengths) seed(%seed) {dropout_p = 0.25 : f32}
      : (!x, !x, !x, !x, !x, !lse, tensor<?xi32>, tensor<i64>) -> (!x, !x, !x)
  return %o, %g#0, %g#1, %g#2 : !x, !x, !x, !x
}

func.func @learned(%q: !x, %k: !x, %v: !x, %dout: !x, %gains: tensor<2xf32>, %table: tensor<8xf32>)
    -> (!x, !x, !x, tensor<2xf32>, tensor<8xf32>) {
  %o, %lse = fa4.attention %q, %k, %v : (!x, !x, !x) -> (!x, !lse)
      score_mod(%score: f32, %b: i32, %h: i32, %i: i32, %j: i32) {
    %head = arith.index_cast %h : i32 to index
    %gain = tensor.extract %gains[%head] : tensor<2xf32>
    %apart = arith.subi %i, %j : i32
    %seven = arith.constant 7 : i32
    %low = arith.andi %apart, %seven : i32
    %bucket = arith.index_cast %low : i32 to index
    %offset = tensor.extract %table[%bucket] : tensor<8xf32>
    %wave = math.sin %score : f32
    %scaled = arith.mulf %wave, %gain : f32
    %sum = arith.addf %scaled, %offset : f32
    fa4.yield %sum : f32
  }
  %g:5 = fa4.attention_backward %dout, %q, %k, %v, %o, %lse learned(%gains) learned(%table)
      : (!x, !x, !x, !x, !x, !lse, tensor<2xf32>, tensor<8xf32>) -> (!x, !x, !x, tensor<2xf32>, tensor<8xf32>)
      score_mod(%score: f32, %b: i32, %h: i32, %i: i32, %j: i32) {
    %head = arith.index_cast %h : i32 to index
    %gain = tensor.extract %gains[%head] : tensor<2xf32>
    %apart = arith.subi %i, %j : i32
    %seven = arith.constant 7 : i32
    %low = arith.andi %apart, %seven : i32
    %bucket = arith.index_cast %low : i32 to index
    %offset = tensor.extract %table[%bucket] : tensor<8xf32>
    %wave = math.sin %score : f32
    %scaled = arith.mulf %wave, %gain : f32
    %sum = arith.addf %scaled, %offset : f32
    fa4.yield %sum : f32
  }
  return %g#0, %g#1, %g#2, %g#3, %g#4 : !x, !x, !x, tensor<2xf32>, tensor<8xf32>
}

func.func @values_alone(%q: !x, %k: !x, %v: !x, %dout: !x) -> !x {
  %o, %lse = fa4.attention %q, %k, %v {causal} : (!x, !x, !x) -> (!x, !lse)
  %g:3 = fa4.attention_backward %dout, %q, %k, %v, %o, %lse {causal} : (!x, !x, !x, !x, !x, !lse) -> (!x, !x, !x)
  return %g#2 : !x
}

// ALiBi: each head's scores fall with the distance from query to key, at a slope read at run time.
!q = tensor<?x?x32x128xbf16>
!kv = tensor<?x?x8x128xbf16>

func.func @alibi(%q: !q, %k: !kv, %v: !kv, %slopes: tensor<32xf32>) -> !q {
  %o = fa4.attention %q, %k, %v {causal} : (!q, !kv, !kv) -> !q
      score_mod(%score: f32, %b: i32, %h: i32, %i: i32, %j: i32) {
    %head = arith.index_cast %h : i32 to index
    %slope = tensor.extract %slopes[%head] : tensor<32xf32>
    %ahead = arith.subi %j, %i : i32
    %distance = arith.sitofp %ahead : i32 to f32
    %bias = arith.mulf %slope, %distance : f32
    %biased = arith.addf %score, %bias : f32
    fa4.yield %biased : f32
  }
  return %o : !q
}

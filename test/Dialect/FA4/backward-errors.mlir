// RUN: fa4-opt %s --split-input-file --fa4-decompose --verify-diagnostics

!x = tensor<2x8x4x640xbf16>
!lse = tensor<2x4x8xf32>
func.func @f(%x: !x, %dout: !x, %lse: !lse) {
  // expected-error @below {{576, but got 640}}
  %g:3 = fa4.attention_backward %dout, %x, %x, %x, %x, %lse : (!x, !x, !x, !x, !x, !lse) -> (!x, !x, !x)
  return
}

// -----

!x = tensor<2x8x4x64xbf16>
!lse = tensor<2x4x8xf32>
func.func @f(%x: !x, %dout: !x, %lse: !lse, %t: tensor<2x1xi32>) {
  // expected-error @below {{has no gradient through page_table}}
  %g:3 = fa4.attention_backward %dout, %x, %x, %x, %x, %lse page_table(%t) : (!x, !x, !x, !x, !x, !lse, tensor<2x1xi32>) -> (!x, !x, !x)
  return
}

// -----

!x = tensor<2x8x4x64xbf16>
!lse = tensor<2x4x8xf32>
func.func @f(%x: !x, %dout: !x, %lse: !lse, %t: tensor<4xf32>) {
  // expected-error @below {{expected each learned operand to be scale, softcap or a tensor that score_mod reads}}
  %g:4 = fa4.attention_backward %dout, %x, %x, %x, %x, %lse learned(%t) : (!x, !x, !x, !x, !x, !lse, tensor<4xf32>) -> (!x, !x, !x, tensor<4xf32>)
  return
}

// -----

!x = tensor<2x8x4x64xbf16>
!lse = tensor<2x4x8xf32>
func.func @f(%x: !x, %dout: !x, %lse: !lse, %t: tensor<4xf32>) {
  // expected-error @below {{expected 4 results, for query, key, value and any bias, sinks and learned operands, but got 3}}
  %g:3 = fa4.attention_backward %dout, %x, %x, %x, %x, %lse sinks(%t) : (!x, !x, !x, !x, !x, !lse, tensor<4xf32>) -> (!x, !x, !x)
  return
}

// -----

!x = tensor<2x8x4x64xbf16>
!lse = tensor<2x4x8xf32>
func.func @f(%x: !x, %dout: !x, %lse: !lse) {
  // expected-error @below {{expected result 2 to be 'tensor<2x8x4x64xbf16>', but got 'tensor<2x4x8xf32>'}}
  %g:3 = fa4.attention_backward %dout, %x, %x, %x, %x, %lse : (!x, !x, !x, !x, !x, !lse) -> (!x, !x, !lse)
  return
}

// -----

!x = tensor<2x8x4x64xbf16>
!lse = tensor<2x4x8xf32>
func.func @f(%x: !x, %dout: tensor<2x8x4x64xf16>, %lse: !lse) {
  // expected-error @below {{expected dout to be 'tensor<2x8x4x64xbf16>', but got 'tensor<2x8x4x64xf16>'}}
  %g:3 = fa4.attention_backward %dout, %x, %x, %x, %x, %lse : (tensor<2x8x4x64xf16>, !x, !x, !x, !x, !lse) -> (!x, !x, !x)
  return
}

// -----

!x = tensor<2x8x4x64xbf16>
!lse = tensor<2x4x8xf32>
func.func @f(%x: !x, %dout: !x, %lse: !lse, %t: tensor<2x8xf32>) {
  // expected-error @below {{expected dlse to be 'tensor<2x4x8xf32>', but got 'tensor<2x8xf32>'}}
  %g:3 = fa4.attention_backward %dout, %x, %x, %x, %x, %lse dlse(%t) : (!x, !x, !x, !x, !x, !lse, tensor<2x8xf32>) -> (!x, !x, !x)
  return
}

// -----

!x = tensor<2x8x4x64xbf16>
!lse = tensor<2x4x8xf32>
func.func @f(%x: !x, %dout: !x, %lse: !lse) {
  // expected-error @below {{expected a positive and finite softcap}}
  %g:3 = fa4.attention_backward %dout, %x, %x, %x, %x, %lse {softcap = -1.0 : f32} : (!x, !x, !x, !x, !x, !lse) -> (!x, !x, !x)
  return
}

// -----

!x = tensor<2x8x4x64xbf16>
!lse = tensor<2x4x8xf32>
func.func @f(%x: !x, %dout: !x, %lse: !lse) {
  %g:3 = fa4.attention_backward %dout, %x, %x, %x, %x, %lse : (!x, !x, !x, !x, !x, !lse) -> (!x, !x, !x)
      score_mod(%s: f32, %b: i32, %h: i32, %i: i32, %j: i32) {
    // expected-error @below {{'math.floor' op has no derivative, so the score cannot go through it in the backward pass}}
    %low = math.floor %s : f32
    fa4.yield %low : f32
  }
  return
}

// -----

!x = tensor<2x8x4x64xbf16>
func.func @f(%x: !x) {
  %o = fa4.attention %x, %x, %x : (!x, !x, !x) -> !x
      score_mod(%s: f32, %b: i32, %h: i32, %i: i32, %j: i32) {
    // expected-error @below {{expected a slope only in the score_mod of 'fa4.attention_backward'}}
    fa4.yield %s slope(%s) : f32
  }
  return
}

// -----

!x = tensor<8x4x64xbf16>
!lse = tensor<4x8xf32>
func.func @f(%x: !x, %lse: !lse, %cu: tensor<2xi32>) {
  // expected-error @below {{expected no query_term with cu_seqlens_q}}
  %g:3 = fa4.attention_backward %x, %x, %x, %x, %x, %lse cu_seqlens_q(%cu) cu_seqlens_k(%cu) query_term(%lse)
      : (!x, !x, !x, !x, !x, !lse, tensor<2xi32>, tensor<2xi32>, !lse) -> (!x, !x, !x)
  return
}

// -----

!x = tensor<2x8x4x40xbf16>
!lse = tensor<2x4x8xf32>
func.func @f(%x: !x, %lse: !lse) {
  // expected-error @below {{expected dim of query to be a multiple of 32 when quantized, but got 40}}
  %g:3 = fa4.attention_backward %x, %x, %x, %x, %x, %lse {qk_format = "fp8"} : (!x, !x, !x, !x, !x, !lse) -> (!x, !x, !x)
  return
}

// -----

!x = tensor<2x8x4x64xbf16>
func.func @f(%x: !x, %offset: tensor<2x64xf32>) {
  // expected-error @below {{expected heads of offset}}
  %y = fa4.shift %x, %offset : (!x, tensor<2x64xf32>) -> !x
  return
}

// -----

!x = tensor<2x8x4x64xbf16>
!lse = tensor<2x4x8xf32>
func.func @f(%x: !x, %lse: !lse, %t: tensor<f32>) -> tensor<f32> {
  %g:4 = fa4.attention_backward %x, %x, %x, %x, %x, %lse learned(%t)
      : (!x, !x, !x, !x, !x, !lse, tensor<f32>) -> (!x, !x, !x, tensor<f32>)
      score_mod(%s: f32, %b: i32, %h: i32, %i: i32, %j: i32) {
    %read = tensor.extract %t[] : tensor<f32>
    // expected-error @below {{'math.floor' op has no derivative, so a learned tensor cannot go through it in the backward pass}}
    %low = math.floor %read : f32
    %sum = arith.addf %s, %low : f32
    fa4.yield %sum : f32
  }
  return %g#3 : tensor<f32>
}

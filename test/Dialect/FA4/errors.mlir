// RUN: fa4-opt %s --split-input-file --verify-diagnostics

!x = tensor<1x4x2x64xbf16>
func.func @rank(%q: !x, %k: tensor<4x2x64xbf16>, %v: !x) {
  // expected-error @+1 {{expected key to be [batch, keys, kv_heads, dim], but got rank 3}}
  %o = fa4.attention %q, %k, %v : (!x, tensor<4x2x64xbf16>, !x) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @dynamic_heads(%q: tensor<1x4x?x64xbf16>, %k: !x, %v: !x) {
  // expected-error @+1 {{expected heads of query to be static, but got ?}}
  %o = fa4.attention %q, %k, %v : (tensor<1x4x?x64xbf16>, !x, !x) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @dynamic_dim(%q: !x, %k: !x, %v: !x) {
  // expected-error @+1 {{expected dim_v of output to be static, but got ?}}
  %o = fa4.attention %q, %k, %v : (!x, !x, !x) -> tensor<1x4x2x?xbf16>
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @no_heads(%q: !x, %k: tensor<1x4x0x64xbf16>, %v: !x) {
  // expected-error @+1 {{expected kv_heads of key to be positive, but got 0}}
  %o = fa4.attention %q, %k, %v : (!x, tensor<1x4x0x64xbf16>, !x) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @odd_dim(%q: tensor<1x4x2x60xbf16>, %k: !x, %v: !x) {
  // expected-error @+1 {{expected dim of query to be a multiple of 8 up to 576, but got 60}}
  %o = fa4.attention %q, %k, %v : (tensor<1x4x2x60xbf16>, !x, !x) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @wide_dim(%q: !x, %k: !x, %v: tensor<1x4x2x520xbf16>) {
  // expected-error @+1 {{expected dim_v of value to be a multiple of 8 up to 512, but got 520}}
  %o = fa4.attention %q, %k, %v : (!x, !x, tensor<1x4x2x520xbf16>) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @dim_mismatch(%q: !x, %k: tensor<1x4x2x32xbf16>, %v: !x) {
  // expected-error @+1 {{expected dim of key to be 64 as in query, but got 32}}
  %o = fa4.attention %q, %k, %v : (!x, tensor<1x4x2x32xbf16>, !x) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @keys_mismatch(%q: !x, %k: !x, %v: tensor<1x5x2x64xbf16>) {
  // expected-error @+1 {{expected keys of value to be 4 as in key, but got 5}}
  %o = fa4.attention %q, %k, %v : (!x, !x, tensor<1x5x2x64xbf16>) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @batch_mismatch_past_a_dynamic_one(%q: tensor<?x4x2x64xbf16>, %k: !x, %v: tensor<2x4x2x64xbf16>) {
  // expected-error @+1 {{expected batch of value to be 1 as in key, but got 2}}
  %o = fa4.attention %q, %k, %v : (tensor<?x4x2x64xbf16>, !x, tensor<2x4x2x64xbf16>) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @lse_transposed(%q: !x, %k: !x, %v: !x) {
  // expected-error @+1 {{expected heads of lse to be 2 as in query, but got 4}}
  %o, %lse = fa4.attention %q, %k, %v : (!x, !x, !x) -> (!x, tensor<1x4x2xf32>)
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @uneven_groups(%q: tensor<1x4x3x64xbf16>, %k: !x, %v: !x) {
  // expected-error @+1 {{expected heads of query to be a multiple of kv_heads (2), but got 3}}
  %o = fa4.attention %q, %k, %v : (tensor<1x4x3x64xbf16>, !x, !x) -> tensor<1x4x3x64xbf16>
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @mixed_types(%q: !x, %k: !x, %v: tensor<1x4x2x64xf16>) {
  // expected-error @+1 {{expected value to hold 'bf16' as query does, but got 'f16'}}
  %o = fa4.attention %q, %k, %v : (!x, !x, tensor<1x4x2x64xf16>) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @f32_query(%q: tensor<1x4x2x64xf32>, %k: !x, %v: !x) {
  // expected-error @+1 {{operand #0 must be ranked tensor of bfloat16 type or 16-bit float values, but got 'tensor<1x4x2x64xf32>'}}
  %o = fa4.attention %q, %k, %v : (tensor<1x4x2x64xf32>, !x, !x) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @narrow_lse(%q: !x, %k: !x, %v: !x) {
  // expected-error @+1 {{must be ranked tensor of 32-bit float values, but got 'tensor<1x2x4xf16>'}}
  %o, %lse = fa4.attention %q, %k, %v : (!x, !x, !x) -> (!x, tensor<1x2x4xf16>)
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @infinite_scale(%q: !x, %k: !x, %v: !x) {
  // expected-error @+1 {{expected a finite scale, but got INF}}
  %o = fa4.attention %q, %k, %v {scale = 0x7F800000 : f32} : (!x, !x, !x) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @f64_scale(%q: !x, %k: !x, %v: !x) {
  // expected-error @+1 {{attribute 'scale' failed to satisfy constraint: 32-bit float attribute}}
  %o = fa4.attention %q, %k, %v {scale = 0.5} : (!x, !x, !x) -> !x
  return
}

// -----

!x = tensor<1x4x2x64xbf16>
func.func @misspelt_attribute(%q: !x, %k: !x, %v: !x) {
  // expected-error @+1 {{expected 'align', 'batch_invariant', 'causal', 'dropout_p', 'fast_softmax', 'finite_mask', 'l2_hints', 'l2_order', 'max_seqlen_k', 'max_seqlen_q', 'num_splits', 'pv_format', 'qk_format', 'scale', 'softcap', 'wide_p', 'window' or an attribute with a dialect's prefix, but got 'casual'}}
  %o = fa4.attention %q, %k, %v {casual} : (!x, !x, !x) -> !x
  return
}

// -----

!x = tensor<1x4x2x48xbf16>
func.func @quantized_dim(%x: !x, %c: tensor<1x4x2x24xi8>, %s: tensor<1x4x2x3xf8E4M3FN>, %g: tensor<f32>) {
  %k = fa4.dequantize %c, %s, %g : (tensor<1x4x2x24xi8>, tensor<1x4x2x3xf8E4M3FN>, tensor<f32>) -> !x
  // expected-error @+1 {{expected dim of key to be a multiple of 32 when quantized, but got 48}}
  %o = fa4.attention %x, %k, %x : (!x, !x, !x) -> !x
  return
}

// -----

func.func @partial_block(%c: tensor<4x64xf4E2M1FN>, %s: tensor<4x2xf8E8M0FNU>, %g: tensor<f32>) {
  // expected-error @+1 {{expected the result's last axis to be a static multiple of 32, but got 'tensor<4x48xbf16>'}}
  %x = fa4.dequantize %c, %s, %g : (tensor<4x64xf4E2M1FN>, tensor<4x2xf8E8M0FNU>, tensor<f32>) -> tensor<4x48xbf16>
  return
}

// -----

func.func @scalar_result(%c: tensor<4x64xf4E2M1FN>, %s: tensor<4x4xf8E4M3FN>, %g: tensor<f32>) {
  // expected-error @+1 {{expected the result's last axis to be a static multiple of 16, but got 'tensor<bf16>'}}
  %x = fa4.dequantize %c, %s, %g : (tensor<4x64xf4E2M1FN>, tensor<4x4xf8E4M3FN>, tensor<f32>) -> tensor<bf16>
  return
}

// -----

func.func @unpacked_bytes(%c: tensor<4x64xi8>, %s: tensor<4x4xf8E4M3FN>, %g: tensor<f32>) {
  // expected-error @+1 {{expected codes of type 'tensor<4x32xi8>', but got 'tensor<4x64xi8>'}}
  %x = fa4.dequantize %c, %s, %g : (tensor<4x64xi8>, tensor<4x4xf8E4M3FN>, tensor<f32>) -> tensor<4x64xbf16>
  return
}

// -----

func.func @scalar_codes(%c: tensor<i8>, %s: tensor<4x4xf8E4M3FN>, %g: tensor<f32>) {
  // expected-error @+1 {{expected codes of type 'tensor<4x32xi8>', but got 'tensor<i8>'}}
  %x = fa4.dequantize %c, %s, %g : (tensor<i8>, tensor<4x4xf8E4M3FN>, tensor<f32>) -> tensor<4x64xbf16>
  return
}

// -----

func.func @wrong_block(%c: tensor<4x64xf4E2M1FN>, %s: tensor<4x2xf8E4M3FN>, %g: tensor<f32>) {
  // expected-error @+1 {{expected scales of type 'tensor<4x4xf8E4M3FN>', but got 'tensor<4x2xf8E4M3FN>'}}
  %x = fa4.dequantize %c, %s, %g : (tensor<4x64xf4E2M1FN>, tensor<4x2xf8E4M3FN>, tensor<f32>) -> tensor<4x64xbf16>
  return
}

// -----

func.func @scales_disagree_with_codes(%c: tensor<4x64xf4E2M1FN>, %s: tensor<5x4xf8E4M3FN>, %g: tensor<f32>) {
  // expected-error @+1 {{expected scales of type 'tensor<4x4xf8E4M3FN>', but got 'tensor<5x4xf8E4M3FN>'}}
  %x = fa4.dequantize %c, %s, %g : (tensor<4x64xf4E2M1FN>, tensor<5x4xf8E4M3FN>, tensor<f32>) -> tensor<?x64xbf16>
  return
}

// -----

func.func @wide_scales(%c: tensor<4x64xf4E2M1FN>, %s: tensor<4x4xf16>, %g: tensor<f32>) {
  // expected-error @+1 {{expected a known format, but got 'f4E2M1FN' codes and 'f16' scales; the formats are nvfp4 (f4E2M1FN codes, an f8E4M3FN scale per 16), mxfp4}}
  %x = fa4.dequantize %c, %s, %g : (tensor<4x64xf4E2M1FN>, tensor<4x4xf16>, tensor<f32>) -> tensor<4x64xbf16>
  return
}

// -----

func.func @global_scale_rank(%c: tensor<4x64xf4E2M1FN>, %s: tensor<4x4xf8E4M3FN>, %g: tensor<1xf32>) {
  // expected-error @+1 {{expected a global scale of rank 0, or of [heads], [batch, heads] or [batch, heads, tokens] for [batch, tokens, heads, dim], but got 'tensor<1xf32>'}}
  %x = fa4.dequantize %c, %s, %g : (tensor<4x64xf4E2M1FN>, tensor<4x4xf8E4M3FN>, tensor<1xf32>) -> tensor<4x64xbf16>
  return
}

// -----

func.func @unknown_attribute(%c: tensor<4x64xf4E2M1FN>, %s: tensor<4x4xf8E4M3FN>, %g: tensor<f32>) {
  // expected-error @+1 {{expected 'scale_layout' or an attribute with a dialect's prefix, but got 'block'}}
  %x = fa4.dequantize %c, %s, %g {block = 32} : (tensor<4x64xf4E2M1FN>, tensor<4x4xf8E4M3FN>, tensor<f32>) -> tensor<4x64xbf16>
  return
}

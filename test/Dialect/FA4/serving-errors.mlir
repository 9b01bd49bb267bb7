// RUN: fa4-opt %s --split-input-file --verify-diagnostics

func.func @index_type(%x: tensor<2x16x2x64xbf16>, %n: tensor<2xi64>) {
  // expected-error @+1 {{must be kv_lengths, a ranked tensor of 32-bit signless integer values, but got 'tensor<2xi64>'}}
  %a = fa4.attention %x, %x, %x kv_lengths(%n)
      : (tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>, tensor<2xi64>) -> tensor<2x16x2x64xbf16>
  return
}

// -----

func.func @term_type(%x: tensor<2x16x2x64xbf16>, %n: tensor<2x2x16xi32>) {
  // expected-error @+1 {{must be key_term, a ranked tensor of 32-bit float values, but got 'tensor<2x2x16xi32>'}}
  %a = fa4.attention %x, %x, %x key_term(%n)
      : (tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>, tensor<2x2x16xi32>) -> tensor<2x16x2x64xbf16>
  return
}

// -----

func.func @lengths_of_batch(%x: tensor<2x16x2x64xbf16>, %n: tensor<3xi32>) {
  // expected-error @+1 {{expected batch of kv_lengths to be 2 as in query, but got 3}}
  %a = fa4.attention %x, %x, %x kv_lengths(%n)
      : (tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>, tensor<3xi32>) -> tensor<2x16x2x64xbf16>
  return
}

// -----

func.func @offsets_of_batch(%x: tensor<2x16x2x64xbf16>, %k: tensor<?x2x64xbf16>, %cu: tensor<2xi32>) {
  // expected-error @+1 {{expected batch + 1 of cu_seqlens_k to be 3 as in query, but got 2}}
  %a = fa4.attention %x, %k, %k cu_seqlens_k(%cu)
      : (tensor<2x16x2x64xbf16>, tensor<?x2x64xbf16>, tensor<?x2x64xbf16>, tensor<2xi32>) -> tensor<2x16x2x64xbf16>
  return
}

// -----

func.func @no_offsets(%x: tensor<?x2x64xbf16>, %cu: tensor<0xi32>) {
  // expected-error @+1 {{expected batch + 1 of cu_seqlens_q to be positive, but got 0}}
  %a = fa4.attention %x, %x, %x cu_seqlens_q(%cu) cu_seqlens_k(%cu)
      : (tensor<?x2x64xbf16>, tensor<?x2x64xbf16>, tensor<?x2x64xbf16>, tensor<0xi32>, tensor<0xi32>) -> tensor<?x2x64xbf16>
  return
}

// -----

func.func @packed_rank(%x: tensor<2x16x2x64xbf16>, %cu: tensor<3xi32>) {
  // expected-error @+1 {{expected query to be [query_tokens, heads, dim], but got rank 4}}
  %a = fa4.attention %x, %x, %x cu_seqlens_q(%cu)
      : (tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>, tensor<3xi32>) -> tensor<2x16x2x64xbf16>
  return
}

// -----

func.func @table_rank(%x: tensor<2x16x2x64xbf16>, %n: tensor<2xi32>) {
  // expected-error @+1 {{expected page_table to be [batch, max_pages], but got rank 1}}
  %a = fa4.attention %x, %x, %x kv_lengths(%n) page_table(%n)
      : (tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>, tensor<2xi32>, tensor<2xi32>) -> tensor<2x16x2x64xbf16>
  return
}

// -----

func.func @table_alone(%x: tensor<2x16x2x64xbf16>, %t: tensor<2x?xi32>) {
  // expected-error @+1 {{expected kv_lengths with page_table}}
  %a = fa4.attention %x, %x, %x page_table(%t)
      : (tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>, tensor<2x?xi32>) -> tensor<2x16x2x64xbf16>
  return
}

// -----

func.func @paged_and_packed(%x: tensor<2x16x2x64xbf16>, %t: tensor<2x?xi32>, %cu: tensor<3xi32>) {
  // expected-error @+1 {{expected page_table or cu_seqlens_k, but got both}}
  %a = fa4.attention %x, %x, %x page_table(%t) cu_seqlens_k(%cu)
      : (tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>, tensor<2x?xi32>, tensor<3xi32>) -> tensor<2x16x2x64xbf16>
  return
}

// -----

func.func @packed_key_term(%x: tensor<2x16x2x64xbf16>, %k: tensor<?x2x64xbf16>, %cu: tensor<3xi32>, %t: tensor<2x2x?xf32>) {
  // expected-error @+1 {{expected no key_term with cu_seqlens_k}}
  %a = fa4.attention %x, %k, %k cu_seqlens_k(%cu) key_term(%t)
      : (tensor<2x16x2x64xbf16>, tensor<?x2x64xbf16>, tensor<?x2x64xbf16>, tensor<3xi32>, tensor<2x2x?xf32>) -> tensor<2x16x2x64xbf16>
  return
}

// -----

func.func @empty_page(%x: tensor<2x16x2x64xbf16>, %k: tensor<?x0x2x64xbf16>, %n: tensor<2xi32>, %t: tensor<2x?xi32>) {
  // expected-error @+1 {{expected page_size of key to be static and at least 1, but got 0}}
  %a = fa4.attention %x, %k, %k kv_lengths(%n) page_table(%t)
      : (tensor<2x16x2x64xbf16>, tensor<?x0x2x64xbf16>, tensor<?x0x2x64xbf16>, tensor<2xi32>, tensor<2x?xi32>) -> tensor<2x16x2x64xbf16>
  return
}

// -----

func.func @dynamic_page(%x: tensor<2x16x2x64xbf16>, %k: tensor<?x?x2x64xbf16>, %n: tensor<2xi32>, %t: tensor<2x?xi32>) {
  // expected-error @+1 {{expected page_size of key to be static and at least 1, but got ?}}
  %a = fa4.attention %x, %k, %k kv_lengths(%n) page_table(%t)
      : (tensor<2x16x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<?x?x2x64xbf16>, tensor<2xi32>, tensor<2x?xi32>) -> tensor<2x16x2x64xbf16>
  return
}

// -----

func.func @scale_per_page(%x: tensor<2x16x2x64xbf16>, %c: tensor<2x16x2x64xf8E4M3FN>, %g: tensor<2x2xf32>, %n: tensor<2xi32>, %t: tensor<2x?xi32>) {
  %k = fa4.dequantize %c, %g : (tensor<2x16x2x64xf8E4M3FN>, tensor<2x2xf32>) -> tensor<2x16x2x64xbf16>
  // expected-error @+1 {{expected one global scale, or one for each head, for a paged key, but got 'tensor<2x2xf32>'}}
  %a = fa4.attention %x, %k, %k kv_lengths(%n) page_table(%t)
      : (tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>, tensor<2xi32>, tensor<2x?xi32>) -> tensor<2x16x2x64xbf16>
  return
}

// -----

func.func @copies_pages(%x: tensor<2x16x2x64xbf16>, %k: tensor<2x16x2x64xbf16>, %n: tensor<2xi32>, %t: tensor<2x?xi32>) {
  // expected-error @+1 {{expected no qk_format for a paged 16-bit key}}
  %a = fa4.attention %x, %k, %k kv_lengths(%n) page_table(%t) {qk_format = "fp8"}
      : (tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>, tensor<2xi32>, tensor<2x?xi32>) -> tensor<2x16x2x64xbf16>
  return
}

// -----

func.func @negative_bound(%x: tensor<2x16x2x64xbf16>) {
  // expected-error @+1 {{expected max_seqlen_k to be at least 0, but got -1}}
  %a = fa4.attention %x, %x, %x {max_seqlen_k = -1}
      : (tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>) -> tensor<2x16x2x64xbf16>
  return
}

// -----

func.func @no_splits(%x: tensor<2x16x2x64xbf16>) {
  // expected-error @+1 {{expected num_splits from 1 to 1024, but got 0}}
  %a = fa4.attention %x, %x, %x {num_splits = 0}
      : (tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>) -> tensor<2x16x2x64xbf16>
  return
}

// -----

func.func @many_splits(%x: tensor<2x16x2x64xbf16>) {
  // expected-error @+1 {{expected num_splits from 1 to 1024, but got 1025}}
  %a = fa4.attention %x, %x, %x {num_splits = 1025}
      : (tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>, tensor<2x16x2x64xbf16>) -> tensor<2x16x2x64xbf16>
  return
}

// -----

func.func @parts(%o: tensor<3x?x2x64xf32>, %l: tensor<4x2x?xf32>) {
  // expected-error @+1 {{expected parts of lses to be 3 as in outs, but got 4}}
  %a, %b = fa4.merge %o, %l
      : (tensor<3x?x2x64xf32>, tensor<4x2x?xf32>) -> (tensor<?x2x64xbf16>, tensor<2x?xf32>)
  return
}

// -----

func.func @merged_rank(%o: tensor<3x?x2x64xf32>, %l: tensor<3x2x?xf32>) {
  // expected-error @+1 {{expected output to be [queries, heads, dim], but got rank 4}}
  %a, %b = fa4.merge %o, %l
      : (tensor<3x?x2x64xf32>, tensor<3x2x?xf32>) -> (tensor<2x16x2x64xbf16>, tensor<2x?xf32>)
  return
}

// -----

func.func @slots(%x: tensor<2x16x2x64xbf16>, %s: tensor<?xi32>, %c: tensor<2x16x2x64xbf16>) {
  // expected-error @+1 {{expected slots to be [batch, tokens], but got rank 1}}
  %a = fa4.append %x, %s, %c
      : (tensor<2x16x2x64xbf16>, tensor<?xi32>, tensor<2x16x2x64xbf16>) -> tensor<2x16x2x64xbf16>
  return
}

// -----

func.func @cache_type(%x: tensor<?x2x64xbf16>, %s: tensor<?xi32>, %c: tensor<?x?x2x64xf16>) {
  // expected-error @+1 {{expected tokens to hold 'f16' as cache does, but got 'bf16'}}
  %a = fa4.append %x, %s, %c
      : (tensor<?x2x64xbf16>, tensor<?xi32>, tensor<?x?x2x64xf16>) -> tensor<?x?x2x64xf16>
  return
}

// -----

func.func @wide_keyword(%x: tensor<?x2x64xbf16>, %s: tensor<?xi32>, %c: tensor<2x16x2x64xbf16>, %g: tensor<f32>) {
  // expected-error @+1 {{expected no keyword for a 16-bit cache, but got "global_scale"}}
  %a = fa4.append %x, %s, %c global_scale(%g)
      : (tensor<?x2x64xbf16>, tensor<?xi32>, tensor<2x16x2x64xbf16>, tensor<f32>) -> tensor<2x16x2x64xbf16>
  return
}

// -----

func.func @no_scales(%x: tensor<?x2x64xbf16>, %s: tensor<?xi32>, %c: tensor<?x16x2x32xi8>, %g: tensor<f32>) {
  // expected-error @+1 {{expected a known format, but got 'i8' codes and no scales}}
  %a = fa4.append %x, %s, %c global_scale(%g)
      : (tensor<?x2x64xbf16>, tensor<?xi32>, tensor<?x16x2x32xi8>, tensor<f32>) -> tensor<?x16x2x32xi8>
  return
}

// -----

func.func @no_global(%x: tensor<?x2x64xbf16>, %s: tensor<?xi32>, %c: tensor<2x16x2x64xf8E4M3FN>) {
  // expected-error @+1 {{expected a global_scale for a quantized cache}}
  %a = fa4.append %x, %s, %c
      : (tensor<?x2x64xbf16>, tensor<?xi32>, tensor<2x16x2x64xf8E4M3FN>) -> tensor<2x16x2x64xf8E4M3FN>
  return
}

// -----

func.func @global_rank(%x: tensor<?x2x64xbf16>, %s: tensor<?xi32>, %c: tensor<2x16x2x64xf8E4M3FN>, %g: tensor<3x2xf32>) {
  // expected-error @+1 {{expected a global_scale of rank 0, [heads] or [pages, heads], but got 'tensor<3x2xf32>'}}
  %a = fa4.append %x, %s, %c global_scale(%g)
      : (tensor<?x2x64xbf16>, tensor<?xi32>, tensor<2x16x2x64xf8E4M3FN>, tensor<3x2xf32>) -> tensor<2x16x2x64xf8E4M3FN>
  return
}

// -----

func.func @quantized_dim(%x: tensor<?x2x48xbf16>, %s: tensor<?xi32>, %c: tensor<?x16x2x32xi8>, %e: tensor<?x16x2x4xf8E4M3FN>, %g: tensor<f32>) {
  // expected-error @+1 {{expected dim of tokens to be a multiple of 32 when quantized, but got 48}}
  %a, %b = fa4.append %x, %s, %c scales(%e) global_scale(%g)
      : (tensor<?x2x48xbf16>, tensor<?xi32>, tensor<?x16x2x32xi8>, tensor<?x16x2x4xf8E4M3FN>, tensor<f32>) -> (tensor<?x16x2x32xi8>, tensor<?x16x2x4xf8E4M3FN>)
  return
}

// -----

func.func @scales_shape(%x: tensor<?x2x64xbf16>, %s: tensor<?xi32>, %c: tensor<?x16x2x32xi8>, %e: tensor<?x32x2x4xf8E4M3FN>, %g: tensor<f32>) {
  // expected-error @+1 {{expected scales of type 'tensor<?x16x2x4xf8E4M3FN>', but got 'tensor<?x32x2x4xf8E4M3FN>'}}
  %a, %b = fa4.append %x, %s, %c scales(%e) global_scale(%g)
      : (tensor<?x2x64xbf16>, tensor<?xi32>, tensor<?x16x2x32xi8>, tensor<?x32x2x4xf8E4M3FN>, tensor<f32>) -> (tensor<?x16x2x32xi8>, tensor<?x32x2x4xf8E4M3FN>)
  return
}

// -----

func.func @results(%x: tensor<?x2x64xbf16>, %s: tensor<?xi32>, %c: tensor<?x16x2x32xi8>, %e: tensor<?x16x2x4xf8E4M3FN>, %g: tensor<f32>) {
  // expected-error @+1 {{expected results of the cache's types}}
  %a = fa4.append %x, %s, %c scales(%e) global_scale(%g)
      : (tensor<?x2x64xbf16>, tensor<?xi32>, tensor<?x16x2x32xi8>, tensor<?x16x2x4xf8E4M3FN>, tensor<f32>) -> tensor<?x16x2x32xi8>
  return
}

// -----

func.func @layout_name(%x: tensor<?x2x64xbf16>, %s: tensor<?xi32>, %c: tensor<?x16x2x32xi8>, %e: tensor<?x16x2x4xf8E4M3FN>, %g: tensor<f32>) {
  // expected-error @+1 {{'scale_layout' failed to satisfy constraint: the string row_major or interleaved}}
  %a, %b = fa4.append %x, %s, %c scales(%e) global_scale(%g) {scale_layout = "tiled"}
      : (tensor<?x2x64xbf16>, tensor<?xi32>, tensor<?x16x2x32xi8>, tensor<?x16x2x4xf8E4M3FN>, tensor<f32>) -> (tensor<?x16x2x32xi8>, tensor<?x16x2x4xf8E4M3FN>)
  return
}

// -----

func.func @nothing_to_interleave(%c: tensor<2x16x2x64xf8E4M3FN>, %g: tensor<f32>) {
  // expected-error @+1 {{expected block scales to interleave, but got none}}
  %a = fa4.dequantize %c, %g {scale_layout = "interleaved"}
      : (tensor<2x16x2x64xf8E4M3FN>, tensor<f32>) -> tensor<2x16x2x64xbf16>
  return
}

// -----

func.func @interleaved_page(%c: tensor<?x6x2x32xi8>, %e: tensor<?x6x2x4xf8E4M3FN>, %g: tensor<f32>) {
  // expected-error @+1 {{a static page_size that is a multiple of 4, but got 'tensor<?x6x2x4xf8E4M3FN>'}}
  %a = fa4.dequantize %c, %e, %g {scale_layout = "interleaved"}
      : (tensor<?x6x2x32xi8>, tensor<?x6x2x4xf8E4M3FN>, tensor<f32>) -> tensor<?x6x2x64xf32>
  return
}

// -----

func.func @packed_vectors(%x: tensor<?x2x64xbf16>, %v: tensor<2x2x64xf32>) {
  // expected-error @+1 {{expected vectors to be [vector_heads, dim], but got rank 3}}
  %a = fa4.project %x, %v
      : (tensor<?x2x64xbf16>, tensor<2x2x64xf32>) -> tensor<2x?xf32>
  return
}

// -----

func.func @mean_lengths(%x: tensor<2x16x2x64xbf16>, %n: tensor<3xi32>) {
  // expected-error @+1 {{expected batch of lengths to be 2 as in source, but got 3}}
  %a = fa4.mean %x lengths(%n)
      : (tensor<2x16x2x64xbf16>, tensor<3xi32>) -> tensor<2x2x64xf32>
  return
}

// -----

func.func @quantize_offsets(%x: tensor<2x16x2x64xbf16>, %cu: tensor<3xi32>) {
  // expected-error @+1 {{expected source to be [tokens, heads, dim], but got rank 4}}
  %a, %b = fa4.quantize %x cu_seqlens(%cu)
      : (tensor<2x16x2x64xbf16>, tensor<3xi32>) -> (tensor<2x16x2x64xf8E4M3FN>, tensor<f32>)
  return
}

// -----

func.func @value_scale_per_token(%x: tensor<1x9x2x64xbf16>, %c: tensor<1x9x2x64xf8E4M3FN>, %g: tensor<1x2x9xf32>) {
  %v = fa4.dequantize %c, %g : (tensor<1x9x2x64xf8E4M3FN>, tensor<1x2x9xf32>) -> tensor<1x9x2x64xbf16>
  // expected-error @+1 {{expected the global scale of value to be the same for all tokens}}
  %o = fa4.attention %x, %x, %v : (tensor<1x9x2x64xbf16>, tensor<1x9x2x64xbf16>, tensor<1x9x2x64xbf16>) -> tensor<1x9x2x64xbf16>
  return
}

// -----

func.func @too_many_separate_parts(%o: tensor<9x2x64xbf16>, %x: tensor<9x2x64xf32>, %l: tensor<2x9xf32>) {
  // expected-error @+1 {{expected 1 to 4 outputs and as many LSEs, but got 10 operands}}
  %m:2 = fa4.merge %o, %o, %o, %o, %x, %l, %l, %l, %l, %l
      : (tensor<9x2x64xbf16>, tensor<9x2x64xbf16>, tensor<9x2x64xbf16>, tensor<9x2x64xbf16>, tensor<9x2x64xf32>,
         tensor<2x9xf32>, tensor<2x9xf32>, tensor<2x9xf32>, tensor<2x9xf32>, tensor<2x9xf32>) -> (tensor<9x2x64xbf16>, tensor<2x9xf32>)
  return
}

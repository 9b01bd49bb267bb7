// The public ops.

#ifndef FA4_DIALECT_FA4_IR_FA4OPS_TD
#define FA4_DIALECT_FA4_IR_FA4OPS_TD

include "fa4/Dialect/FA4/IR/FA4Dialect.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

defvar FA4_QueryKeyValue = (ins
    RankedTensorOf<[BF16, F16]>:$query,
    RankedTensorOf<[BF16, F16]>:$key,
    RankedTensorOf<[BF16, F16]>:$value);
defvar FA4_Terms = (ins
    FA4_Keyword<"query_term", [F32]>:$query_term,
    FA4_Keyword<"key_term", [F32]>:$key_term);
defvar FA4_Sequences = (ins
    FA4_Keyword<"kv_lengths", [I32]>:$kv_lengths,
    FA4_Keyword<"page_table", [I32]>:$page_table,
    FA4_Keyword<"cu_seqlens_q", [I32]>:$cu_seqlens_q,
    FA4_Keyword<"cu_seqlens_k", [I32]>:$cu_seqlens_k);
defvar FA4_VariantOperands = (ins
    FA4_Keyword<"scale", [F32]>:$runtime_scale,
    FA4_Keyword<"bias">:$bias,
    FA4_Keyword<"mask">:$mask,
    FA4_Keyword<"sinks", [F32]>:$sinks,
    FA4_Keyword<"softcap", [F32]>:$runtime_softcap,
    FA4_Keyword<"window_left", [I32]>:$window_left,
    FA4_Keyword<"window_right", [I32]>:$window_right,
    FA4_Keyword<"q_descale", [F32]>:$q_descale,
    FA4_Keyword<"k_descale", [F32]>:$k_descale,
    FA4_Keyword<"v_descale", [F32]>:$v_descale,
    FA4_Keyword<"seed", [I32, I64]>:$seed);
defvar FA4_VariantAttributes = (ins
    UnitAttr:$causal,
    OptionalAttr<F32Attr>:$scale,
    OptionalAttr<F32Attr>:$softcap,
    OptionalAttr<DenseI64ArrayAttr>:$window,
    OptionalAttr<FA4_EnumAttr<FA4_Align>>:$align,
    OptionalAttr<FA4_EnumAttr<FA4_QuantFormat>>:$qk_format,
    OptionalAttr<FA4_EnumAttr<FA4_QuantFormat>>:$pv_format,
    OptionalAttr<F32Attr>:$dropout_p);

def FA4_AttentionOp : FA4_KeywordOp<"attention", FA4_QueryKeyValue,
    !con(FA4_Terms, FA4_Sequences, FA4_VariantOperands,
         (ins FA4_Keyword<"tile_map">:$tile_map,
              FA4_Keyword<"key_indices", [I32]>:$key_indices,
              FA4_Keyword<"key_tail", [BF16, F16]>:$key_tail)),
    !con(FA4_VariantAttributes,
         (ins UnitAttr:$wide_p, UnitAttr:$fast_softmax,
              OptionalAttr<I64Attr>:$max_seqlen_q,
              OptionalAttr<I64Attr>:$max_seqlen_k,
              OptionalAttr<I64Attr>:$num_splits,
              OptionalAttr<BoolAttr>:$l2_order,
              OptionalAttr<BoolAttr>:$l2_hints,
              UnitAttr:$batch_invariant, UnitAttr:$finite_mask)),
    [FA4_ScalarFunctions]> {
  let summary = "Scaled dot-product attention";
  let description = [{
    For each batch entry and head, with scores and sums in f32:

    ```
    s[i, j]   = scale * dot(query[i], key[j])    for each key j that i sees
    lse[i]    = log(sum_j exp(s[i, j]))
    output[i] = sum_j exp(s[i, j] - lse[i]) * value[j]
    ```

    | Tensor   | Shape                            | Element type     |
    |----------|----------------------------------|------------------|
    | `query`  | `[batch, queries, heads, dim]`   | bf16 or f16      |
    | `key`    | `[batch, keys, kv_heads, dim]`   | that of `query`  |
    | `value`  | `[batch, keys, kv_heads, dim_v]` | that of `query`  |
    | `output` | `[batch, queries, heads, dim_v]` | bf16, f16 or f32 |
    | `lse`    | `[batch, heads, queries]`        | f32              |

    `batch`, `queries` and `keys` may be dynamic, and may be zero. `heads` is a
    static multiple of `kv_heads`; head `h` reads the keys and values of head
    `h / (heads / kv_heads)`. `dim` and `dim_v` are static multiples of 8 up to
    576 and 512, and of 32 for an operand that comes from `fa4.dequantize`.

    In latent attention, `value` is `key` or a `tensor.extract_slice` of its first
    channels. The keyword operand `key_tail`, of the query's element type, holds up
    to 64 further channels of each key. `key` then has that many fewer than `dim`: a
    multiple of 32 up to 512. It excludes a quantized query, `qk_format`, a key's scale
    for each token, and an mx key in f16.

    `scale` defaults to `1 / sqrt(dim)`. With `causal`, query `i` sees the keys
    `j <= i + keys - queries`. A query that sees no key has a zero output and an
    `lse` of minus infinity.

    These change a score, in this order:

    | Given as                         | Effect                                  |
    |----------------------------------|-----------------------------------------|
    | operand `scale`, `tensor<f32>`   | stands for the attribute, at run time   |
    | attribute `softcap`              | `c * tanh(s / c)`                       |
    | operand `softcap`, `tensor<f32>` | stands for the attribute, at run time   |
    | operand `bias`, f32, bf16 or f16 | is added                                |
    | region `score_mod`               | yields the new score                    |

    A key is seen only if all of these keep it:

    | Given as                         | Keeps                                   |
    |----------------------------------|-----------------------------------------|
    | attribute `causal`               | `j <= p`                                |
    | attribute `window`, `[l, r]`     | `p - l <= j <= p + r`; -1 is no bound   |
    | operand `window_left`, `l`       | `p - l <= j`                            |
    | operand `window_right`, `r`      | `j <= p + r`                            |
    | operand `mask`, i1 or i8         | where it is not zero                    |
    | region `mask_mod`                | where it yields true                    |

    `p` is `i + keys - queries`, or `i` with `align = "top_left"`. The window's
    operands are `tensor<i32>`, and may be negative. `bias` and
    `mask` broadcast to `[batch, heads, queries, keys]` along the axes that they
    lack or whose static size is 1. The operand `sinks`, f32 `[heads]`, is one
    more score for each query, whose value is zero and which nothing changes.
    `tile_map` comes from `fa4.classify`.

    A region takes the batch entry, the head, `i` and `j` as i32, after the f32
    score if it has one. It holds scalar `arith` and `math`, `fa4.query_offset`,
    and `tensor.extract` and `tensor.dim` of tensors from outside it. There an
    element that is out of range reads as zero.

    Integers wrap, whatever their overflow flags say. A quotient or a remainder
    by zero is zero, a shift by the width or more shifts every bit out, and a
    float saturates as it becomes an integer, with zero for NaN. A mask gives the
    same bits however it is evaluated. With a region or a `window`, a call with
    more than 10^9 queries or keys is refused.

    `dropout_p`, in `[0, 1)`, is the share of the weights that become zero after the
    row's sum. It excludes `qk_format` and `pv_format`, and needs the operand `seed`: a
    `tensor<i64>`, or a `tensor<i32>` that is sign-extended. With `philox(x, y, key)` as
    Philox 2x32 of 7 rounds, and `t` as `65536 * dropout_p` rounded to at most 65535:

    ```
    a, b      = philox(low half of seed, high half of seed, batch entry)
    key, salt = philox(a, b, head)
    words     = philox(i & ~8, (j & ~8) ^ salt, key)
    ```

    Bit 3 of `i` picks a word, and bit 3 of `j` its low or high half. The weight stays if
    that is at least `t`, and is then multiplied by `65536 / (65536 - t)`.

    The keyword operands `query_term`, `[batch, heads, queries]`, and
    `key_term`, `[batch, heads, keys]`, are finite f32 values that are added to
    the dot product before `scale`. They restore what was subtracted from keys
    or queries before those were quantized.

    The keyword operands `q_descale`, `k_descale` and `v_descale` are positive f32 of
    `[batch, kv_heads]`. They multiply that operand for each sequence, however it is
    packed or paged. They exclude `qk_format`.

    `qk_format` names a format to which `query` and `key` are calibrated and
    quantized; `--fa4-calibrate` defines how. Where both are quantized and
    `value` is fp8, the probabilities may be rounded to FP8, unless `wide_p`.

    `pv_format`, which is nvfp4, mxfp4 or fp8, rounds a 16-bit `value` that is not
    paged as `fa4.fake_quantize` does, for the rows that see a whole group of its keys.
    The probabilities may then be rounded to that format too, unless `wide_p`. With an
    FP4 format, `fast_softmax` lets a line stand in for the exponential within each block.

    Four keyword operands of i32 give each sequence its own tokens:

    | Keyword        | Shape                | Changes                          |
    |----------------|----------------------|----------------------------------|
    | `kv_lengths`   | `[batch]`            | no shape                         |
    | `cu_seqlens_q` | `[batch + 1]`        | `batch, queries` to one axis     |
    | `cu_seqlens_k` | `[batch + 1]`        | `batch, keys` to one axis        |
    | `page_table`   | `[batch, max_pages]` | those two to `pages, page_size`  |

    Of `T` packed rows, sequence `b` has `[s, e)` with `s = clamp(cu[b], 0, T)`
    and `e = clamp(cu[b + 1], s, T)`. In `cu_seqlens_q`, each offset counts as at
    least those before it, so no row is in two sequences. A packed query's `lse`
    and `query_term` are `[heads, query_tokens]`, and its rows in no sequence see
    no key.
    `kv_lengths[b]`, clamped to the keys that are there, hides all later ones.
    `causal` uses each sequence's own counts.

    With `page_table`, key `j` is row `j % page_size` of page
    `page_table[b, j / page_size]`, and is hidden if there is no such page.
    `page_size` is static, and at least 1. It needs `kv_lengths` and
    excludes `cu_seqlens_k`; either excludes `key_term`. What a sequence does not
    own never affects its results, even if it is NaN.

    The keyword operand `key_indices`, i32 `[batch, queries, n]` or `[query_tokens, n]`,
    lists the `j` that each query may see, for all heads and in any order. An index that
    is no key of the sequence, such as -1, is skipped. A key that is listed twice counts
    twice. Masks and scores apply as without it, and a key that a query does not list
    never affects its results. It excludes `key_term`, `dropout_p`, `qk_format`,
    `pv_format`, and a key's scale for each token.

    `max_seqlen_q` and `max_seqlen_k` (the greatest counts to expect), `num_splits`,
    `l2_order` and `l2_hints` are hints. A wrong one costs time, and changes only
    the rounding.

    `finite_mask` is a hint that `bias` or `score_mod` leaves most scores alone or
    hides them behind the lowest finite number. Blocks are then classified as by
    `fa4.classify` with that `score_mod`.

    With `batch_invariant`, a row's bits on one chip depend only on its own query
    and the keys that it sees, at their positions: not on the batch, the other
    queries, the pages, the hints or the number of SMs. It excludes `qk_format` and
    `pv_format`.

    ```mlir
    !q = tensor<?x?x32x128xbf16>
    !kv = tensor<?x?x8x128xbf16>
    %o, %lse = fa4.attention %q, %k, %v {causal, scale = 0.125 : f32}
        : (!q, !kv, !kv) -> (!q, tensor<?x32x?xf32>)
    %lower = fa4.attention %q, %k, %v : (!q, !kv, !kv) -> !q
        mask_mod(%b: i32, %h: i32, %i: i32, %j: i32) {
      %keep = arith.cmpi sge, %i, %j : i32
      fa4.yield %keep : i1
    }
    ```
  }];

  let results = (outs
    RankedTensorOf<[BF16, F16, F32]>:$output,
    Optional<RankedTensorOf<[F32]>>:$lse);
  let regions = (region VariadicRegion<SizedRegion<1>>:$functions);
  let builders = [
    // The other operands and the attributes are set afterwards.
    OpBuilder<(ins "TypeRange":$results, "Value":$query, "Value":$key,
                   "Value":$value), [{
      $_state.addTypes(results);
      $_state.addOperands({query, key, value});
      $_state.getOrAddProperties<Properties>().operandSegmentSizes = {1, 1, 1};
    }]>];
  let hasRegionVerifier = 1;
  let hasCanonicalizer = 1;

  let declarations = [{
    /// The axes of `query`, `key`, `value` and `output`, unless they are packed.
    enum Axis : unsigned { kBatchAxis, kTokenAxis, kHeadAxis, kDimAxis };

    int64_t getHeads() { return getQuery().getType().getShape().end()[-2]; }
    int64_t getKvHeads() { return getKey().getType().getShape().end()[-2]; }
    int64_t getDim() { return getQuery().getType().getShape().back(); }
    int64_t getDimV() { return getValue().getType().getShape().back(); }
    /// Whether `value` is `key`, or a slice that can only be its first channels.
    bool hasValueInKey();

    bool hasWindow() { return getWindow() || getWindowLeft() || getWindowRight(); }

    /// The `scale` attribute, or its default.
    float getSoftmaxScale();
  }];
}

def FA4_AttentionBackwardOp : FA4_KeywordOp<"attention_backward",
    !con((ins RankedTensorOf<[BF16, F16]>:$dout), FA4_QueryKeyValue,
         (ins RankedTensorOf<[BF16, F16, F32]>:$output, RankedTensorOf<[F32]>:$lse)),
    !con(FA4_Terms, FA4_Sequences, FA4_VariantOperands,
         (ins FA4_Keyword<"dlse", [F32]>:$dlse,
              FA4_RepeatedKeyword<"learned", [BF16, F16, F32]>:$learned,
              FA4_Keyword<"key_indices", [I32]>:$key_indices)),
    !con(FA4_VariantAttributes, (ins UnitAttr:$deterministic, UnitAttr:$partial)),
    [FA4_ScalarFunctions]> {
  let summary = "The gradients of attention";
  let description = [{
    `output` and `lse` are the results of `fa4.attention` with the same operands,
    attributes and regions. `dout`, of the query's element type, and the keyword
    operand `dlse` are their gradients. With `s` the final scores:

    ```
    p[i, j]  = exp(s[i, j] - lse[i])
    delta[i] = dot(dout[i], output[i]) - dlse[i]
    ds[i, j] = p[i, j] * (dot(dout[i], value[j]) - delta[i])
    ```

    From 1024 on, an f32 `lse` is too coarse for the first line, so the row's
    maximum and sum are recomputed.

    The results have the types of `query`, `key` and `value`, then of `bias` and
    of `sinks` if the op has those, and then of each `learned` operand. One that is not
    used is not computed. Rows in no sequence, and keys past `kv_lengths`, get zeros.
    With `deterministic`, every run gives the same bits.

    `learned` may be given several times. It names the operand `scale` or `softcap`, or
    a tensor of rank 4 or less that `score_mod` reads. With `deterministic`, that must be
    read once, at indices that are distinct arguments of the region.

    With `key_indices`, dK and dV are summed atomically in f32. That excludes
    `deterministic`, and a gradient for `bias` or a `learned` operand.

    No operand is paged. Each op that the score or a learned tensor goes through in
    `score_mod` needs a derivative. Terms get no gradient.

    With `qk_format`, the query and key are quantized as in the forward op, and
    their gradients are those of the quantized values. These, like the result of
    any `fa4.dequantize`, are first rounded to the query's element type. The weights
    of a row with a large `lse` are then made to sum to one again, unless `partial`
    says that `lse` counts other keys too. The same goes for the value with a `pv_format`,
    which must be fp8.

    ```mlir
    %dq, %dk, %dv = fa4.attention_backward %dout, %q, %k, %v, %o, %lse {causal}
        : (!q, !q, !kv, !kv, !q, tensor<?x32x?xf32>) -> (!q, !kv, !kv)
    ```
  }];

  let results = (outs Variadic<AnyRankedTensor>:$gradients);
  let regions = (region VariadicRegion<SizedRegion<1>>:$functions);
  let hasRegionVerifier = 1;

  let repeated = "learned";
  let declarations = [{
    /// The operands that get a gradient, in the order of the results.
    SmallVector<Value> getPrimals();
    /// Each is null if the op lacks that operand.
    Value getDbias() { return getBias() ? getGradients()[3] : Value(); }
    Value getDsinks() { return getSinks() ? getGradients()[getBias() ? 4 : 3] : Value(); }
    ValueRange getDlearned() { return ValueRange(getGradients()).take_back(getLearned().size()); }
    /// Builds, before this, the attention that it differentiates.
    AttentionOp buildForward();
  }];
}

def FA4_ClassifyOp : FA4_KeywordOp<"classify",
    (ins AnyRankedTensor:$query, AnyRankedTensor:$key),
    !con(FA4_Sequences, (ins FA4_Keyword<"mask">:$mask)), (ins),
    [FA4_ScalarFunctions]> {
  let summary = "Finds the blocks of scores that a mask hides or leaves alone";
  let description = [{
    `mask`, `mask_mod` and the four operands that give sequences their tokens
    are those of `fa4.attention`. Of `query` and `key` only the tokens and the
    query's heads count, so they may be codes.

    The result is `[batch, heads, query blocks, key blocks]`, for blocks of 64
    by 64. It may have a batch or heads of 1 where the mask does not depend on
    them. An element is 0 if the mask keeps none of the block, 2 if it keeps
    all, and 1, which is always allowed, if that is not known. Packed queries
    number their blocks in a private way.

    It is the `tile_map` of any `fa4.attention` with the same mask and tokens,
    which may add `causal` and `window`. That changes only the time it takes. An
    attention in the same function with another mask ignores it.

    A `score_mod` here must end by adding terms to the score, or by selecting
    between it and such terms. A key then also counts as hidden if its term is at
    least 2^100 below that of a key that the query sees. The elements of such a map
    are private, and help only an attention with `finite_mask` and the same
    `score_mod`, and no `bias`, `causal` or `window`.

    ```mlir
    %map = fa4.classify %q, %k mask(%keep)
        : (!q, !kv, tensor<?x?xi1>) -> tensor<?x?x?x?xi8>
    ```
  }];

  let results = (outs RankedTensorOf<[I8]>:$result);
  let regions = (region VariadicRegion<SizedRegion<1>>:$functions);
  let hasRegionVerifier = 1;

  let declarations = [{
    static constexpr int64_t kBlock = 64;
    enum Class : uint8_t { kEmpty, kPartial, kFull };

    int64_t getHeads() { return getQuery().getType().getShape().end()[-2]; }
  }];
}

def FA4_QueryOffsetOp : FA4_Op<"query_offset", [Pure,
    FA4_InScalarFunction]> {
  let summary = "The sequence's keys less its queries";
  let description = [{
    Added to a query's index, it aligns the last query with the last key. The
    operand is the region's own batch entry.

    ```mlir
    %offset = fa4.query_offset %b
    ```
  }];
  let arguments = (ins I32:$batch);
  let results = (outs I32:$result);
  let assemblyFormat = "$batch attr-dict";
}

def FA4_YieldOp : FA4_Op<"yield", [Pure, Terminator,
    FA4_InScalarFunction]> {
  let summary = "Gives the result of a `score_mod` or a `mask_mod`";
  let description = [{
    In `fa4.attention_backward`, a `score_mod` may also give its `slope`: the
    derivative of the result by the score. Otherwise `--fa4-differentiate` does.

    ```mlir
    %low = math.floor %score : f32
    fa4.yield %low slope(%one) : f32
    ```
  }];
  let arguments = (ins AnyType:$value, Optional<F32>:$slope);
  let builders = [OpBuilder<(ins "Value":$value), [{
    build($_builder, $_state, value, Value());
  }]>];
  let assemblyFormat = [{
    $value (`slope` `(` $slope^ `)`)? attr-dict `:` type($value)
  }];
}

def FA4_MergeOp : FA4_Op<"merge", [Pure, SameVariadicOperandSize]> {
  let summary = "Combines attention over disjoint sets of keys";
  let description = [{
    ```
    lse    = log(sum_p exp(lses[p]))
    output = sum_p exp(lses[p] - lse) * outs[p]
    ```

    `outs` is `[parts, batch, queries, heads, dim]` with `lses` of
    `[parts, batch, heads, queries]`, or `[parts, tokens, heads, dim]` with
    `[parts, heads, tokens]`. The results lack the first axis, which may be
    dynamic, and may be zero. Two to four parts may also be separate tensors
    without that axis: first all the outputs, and then all the LSEs.

    A part whose LSE is minus infinity adds nothing, whatever its output holds.
    If all are, the output is zero and `lse` is minus infinity.

    ```mlir
    %o, %lse = fa4.merge %outs, %lses
        : (tensor<2x?x32x128xf32>, tensor<2x32x?xf32>)
        -> (tensor<?x32x128xbf16>, tensor<32x?xf32>)
    ```
  }];

  let arguments = (ins
    Variadic<RankedTensorOf<[BF16, F16, F32]>>:$outs,
    Variadic<RankedTensorOf<[F32]>>:$lses);
  let results = (outs
    RankedTensorOf<[BF16, F16, F32]>:$output,
    RankedTensorOf<[F32]>:$lse);

  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;

  let extraClassDeclaration = [{
    static constexpr size_t kMaxSeparateParts = 4;

    bool isStacked() { return getOuts().size() == 1; }
    bool isPacked() {
      return cast<ShapedType>(getOuts()[0].getType()).getRank() == (isStacked() ? 4 : 3);
    }
  }];
}

def FA4_QuantizeOp : FA4_KeywordOp<"quantize",
    (ins RankedTensorOf<[BF16, F16, F32]>:$source),
    (ins FA4_Keyword<"global_scale", [F32]>:$given_scale,
         FA4_Keyword<"offset", [F32]>:$offset,
         FA4_Keyword<"lengths", [I32]>:$lengths,
         FA4_Keyword<"cu_seqlens", [I32]>:$cu_seqlens),
    (ins UnitAttr:$search)> {
  let summary = "Rounds values to FP4 or FP8 codes and their scales";
  let description = [{
    The results are the operands of `fa4.dequantize`, and their types choose the
    format as they do there. The last axis is a static multiple of 32.

    Each step below is IEEE f32. `top` is the largest code: 6, 448 or 57344.

    ```
    x      = source - offset
    scale  = round(max |x| of the block / (top * global))
    code   = round(x * (1 / (scale * global)))
    ```

    Codes and nvfp4's scales round to nearest even and saturate. The scales of
    mxfp4 and mxfp8 round up to a power of two, from 2^-127. Those of fp8_block are
    not rounded, and take no `search`. fp8 and fp8_e5m2 have
    none, as if `scale` were 1. Zeros keep their sign, except that a zero scale gives
    code 0. A block with a NaN or an infinity gets the NaN scale; without blocks that
    element gets the NaN code.

    With `search`, a block takes the scale that leaves it the least squared error, of
    those from 3 steps below that scale to 7 above in nvfp4, and of that and its half
    in the mx formats. The usual scale wins a tie.

    The keyword operand `global_scale`, which is positive and finite, gives
    `global`. Otherwise it is the largest finite `|x|` over 2688 for nvfp4 and
    over `top` for fp8 and fp8_e5m2, or 1 if that is zero, and 1 for the other formats. A
    global scale that has axes is found for each of its elements apart.

    The keyword operand `offset` is `[heads, dim]` or `[batch, heads, dim]`.

    The keyword operands `lengths` and, for a source of `[tokens, heads, dim]`,
    `cu_seqlens` mark tokens as `kv_lengths` and `cu_seqlens_k` do in
    `fa4.attention`. For a token in no sequence `x` is zero.

    ```mlir
    %codes, %scales, %global = fa4.quantize %x
        : (tensor<?x128xbf16>)
        -> (tensor<?x128xf4E2M1FN>, tensor<?x8xf8E4M3FN>, tensor<f32>)
    %codes, %same = fa4.quantize %x global_scale(%given)
        : (tensor<?x128xbf16>, tensor<f32>)
        -> (tensor<?x128xf8E4M3FN>, tensor<f32>)
    ```
  }];

  let results = (outs
    AnyRankedTensor:$codes,
    Optional<AnyRankedTensor>:$scales,
    RankedTensorOf<[F32]>:$globalScale);

  let declarations = [{
    QuantFormat getFormat();
  }];
}

def FA4_DequantizeOp : FA4_Op<"dequantize", [Pure]> {
  let summary = "Widens FP4 or FP8 codes and applies their scales";
  let description = [{
    ```
    result[..., i] = codes[..., i] * scales[..., i / block] * globalScale
    ```

    The element types choose the format:

    | Format    | `codes`    | `scales`    | `block` |
    |-----------|------------|-------------|---------|
    | nvfp4     | `f4E2M1FN` | `f8E4M3FN`  | 16      |
    | mxfp4     | `f4E2M1FN` | `f8E8M0FNU` | 32      |
    | mxfp8     | `f8E4M3FN` | `f8E8M0FNU` | 32      |
    | fp8       | `f8E4M3FN` | none        |         |
    | fp8_e5m2  | `f8E5M2`   | none        |         |
    | fp8_block | `f8E4M3FN` | `f32`       | 128     |

    FP4 codes may also be one `i8` per two elements, the even one in the low
    bits. The last axis is static and a whole number of blocks; kernels need a
    multiple of 32. `globalScale` has rank 0, or for a result of
    `[batch, tokens, heads, dim]` is `[heads]`, `[batch, heads]` or
    `[batch, heads, tokens]`. For `[tokens, heads, dim]` it may be `[heads, tokens]`.
    Attention takes a scale for each token only in its query and an unpaged key.

    The product is formed in f32 and then rounded to the result's element type,
    except for `fa4.attention`, which sees the unrounded values. Only those of
    fp8_block are rounded to 16 bits there too.

    `scale_layout` is `"row_major"` by default. `"interleaved"` is for scales of
    `[pages, page_size, heads, S]` whose `page_size` is a static multiple of 4.
    Scale `s` of token `t` is then at `[page, t / 4 * 4 + j / S, head, j % S]`,
    with `j = 4 * s + t % 4`.

    ```mlir
    %k = fa4.dequantize %codes, %scales, %global
        : (tensor<?x?x8x128xf4E2M1FN>, tensor<?x?x8x8xf8E4M3FN>, tensor<f32>)
        -> tensor<?x?x8x128xbf16>
    ```
  }];

  let arguments = (ins
    AnyRankedTensor:$codes,
    Optional<AnyRankedTensor>:$scales,
    RankedTensorOf<[F32]>:$globalScale,
    OptionalAttr<FA4_EnumAttr<FA4_ScaleLayout>>:$scale_layout);
  let results = (outs RankedTensorOf<[BF16, F16, F32]>:$result);

  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let useCustomPropertiesEncoding = 1;
  let hasVerifier = 1;

  let extraClassDeclaration = [{
    QuantFormat getFormat();
    /// How many consecutive values share a scale, or 0 if there are no scales.
    int64_t getBlockSize();
    /// 2 where `codes` holds bytes of FP4, otherwise 1.
    int64_t getCodesPerElement();
    bool isInterleaved() { return getScaleLayout() == ScaleLayout::Interleaved; }
  }];
}

def FA4_RotateOp : FA4_Op<"rotate", [Pure]> {
  let summary = "Applies a rotary position embedding";
  let description = [{
    For each token, of position `p`, and each pair `n` of its channels `x` and `y`:

    ```
    result[x] = source[x] * cos[p, n] - source[y] * sin[p, n]
    result[y] = source[y] * cos[p, n] + source[x] * sin[p, n]
    ```

    `source` is `[tokens, heads, dim]` with `positions` of `[tokens]`, or both have a
    batch axis first. `cos` and `sin` are `[length, pairs]`, with a static number of
    pairs. Pair `n` is the channels `n` and `n + pairs` or, with `interleaved`, `2 * n`
    and `2 * n + 1`. Later channels stay as they are. Each result is formed in f32 and
    rounded once. A position that is out of range makes its token's pairs NaN.

    An `fa4.append` of the result rotates in its own kernel.

    ```mlir
    !table = tensor<?x64xbf16>
    %rotated = fa4.rotate %k, %cos, %sin, %positions
        : (tensor<?x8x128xbf16>, !table, !table, tensor<?xi32>) -> tensor<?x8x128xbf16>
    ```
  }];

  let arguments = (ins RankedTensorOf<[BF16, F16]>:$source,
                       RankedTensorOf<[BF16, F16, F32]>:$cos,
                       RankedTensorOf<[BF16, F16, F32]>:$sin,
                       RankedTensorOf<[I32]>:$positions, UnitAttr:$interleaved);
  let results = (outs RankedTensorOf<[BF16, F16]>:$result);

  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    int64_t getPairs() { return getCos().getType().getShape().back(); }
  }];
}

def FA4_AppendOp : FA4_KeywordOp<"append",
    (ins RankedTensorOf<[BF16, F16, F32]>:$tokens, RankedTensorOf<[I32]>:$slots,
         AnyRankedTensor:$cache),
    (ins FA4_Keyword<"scales">:$scales,
         FA4_Keyword<"global_scale", [F32]>:$global_scale,
         FA4_Keyword<"offset", [F32]>:$offset),
    (ins OptionalAttr<FA4_EnumAttr<FA4_ScaleLayout>>:$scale_layout, UnitAttr:$search)> {
  let summary = "Writes tokens into the slots of a cache";
  let description = [{
    ```
    updatedCache[slots[i] / page_size, slots[i] % page_size] = tokens[i]
    ```

    `tokens` is `[tokens, heads, dim]` with `slots` of `[tokens]`, or both have a
    batch axis first. `cache` is `[pages, page_size, heads, dim]`, and its other
    rows are kept. A slot that is negative or past the cache is skipped. Where
    tokens share a slot, the last of them is written.

    A cache of 16-bit floats has the tokens' type. A cache of codes has the
    keyword operands `global_scale`, and `scales` if its format has blocks, which are
    the second result. Tokens are rounded as by `fa4.quantize`, with any `search` and
    `offset`. The global scale and the offset are those of the whole cache, so they may
    differ by head, or by page and head. `scale_layout` is as in `fa4.dequantize`.

    A compiled function works in place if its caller passes one buffer as the
    cache and as the result. Two ops with the same `slots` share a kernel.

    ```mlir
    !codes = tensor<?x16x8x128xf4E2M1FN>
    !scales = tensor<?x16x8x8xf8E4M3FN>
    %c, %s = fa4.append %k, %slots, %codes scales(%scales) global_scale(%global)
        : (tensor<?x8x128xbf16>, tensor<?xi32>, !codes, !scales, tensor<f32>)
        -> (!codes, !scales)
    ```
  }];

  let results = (outs
    AnyRankedTensor:$updatedCache,
    Optional<AnyRankedTensor>:$updatedScales);

  let declarations = [{
    /// Null for a cache of 16-bit floats.
    const FormatInfo *getFormatInfo();
    bool isInterleaved() { return getScaleLayout() == ScaleLayout::Interleaved; }
  }];
}

def FA4_MeanOp : FA4_KeywordOp<"mean",
    (ins RankedTensorOf<[BF16, F16, F32]>:$source),
    (ins FA4_Keyword<"lengths", [I32]>:$lengths), (ins), [FA4_ScalarFunctions]> {
  let summary = "The mean of each channel over a sequence's tokens";
  let description = [{
    From `[batch, tokens, heads, dim]` to f32 `[batch, heads, dim]`. NaN and
    infinity count as zero, and no tokens give zeros. The keyword operand
    `lengths`, i32 `[batch]`, keeps each sequence's first so many tokens. A `mask_mod`
    keeps those that it would as keys of `fa4.attention`, for a single query.

    ```mlir
    %mean = fa4.mean %k : (tensor<?x?x8x128xbf16>) -> tensor<?x8x128xf32>
    ```
  }];

  let results = (outs RankedTensorOf<[F32]>:$result);
  let regions = (region VariadicRegion<SizedRegion<1>>:$functions);
  let hasRegionVerifier = 1;
}

def FA4_ProjectOp : FA4_KeywordOp<"project",
    (ins RankedTensorOf<[BF16, F16, F32]>:$source, RankedTensorOf<[F32]>:$vectors),
    (ins FA4_Keyword<"offset">:$offset), (ins)> {
  let summary = "The dot product of each token with its head's vector";
  let description = [{
    ```
    result[b, h, t] = dot(source[b, t, h] - offset[b, h], vectors[b, h])
    ```

    `source` is `[batch, tokens, heads, dim]`. `vectors`, and the keyword operand
    `offset`, are `[batch, heads, dim]` or `[heads, dim]`. An operand may have
    fewer heads than the result, which then shares them as attention shares keys.
    The result is a `query_term` or a `key_term` of `fa4.attention`. With a packed
    `source` of `[tokens, heads, dim]`, no operand or result has a batch axis.
    `offset` may also have the shape of `source`, and so differ by token.

    ```mlir
    %term = fa4.project %q, %key_offset
        : (tensor<?x?x32x128xbf16>, tensor<8x128xf32>) -> tensor<?x32x?xf32>
    ```
  }];

  let results = (outs RankedTensorOf<[F32]>:$result);

  let declarations = [{
    bool hasOffsetPerToken() {
      return getOffset() && cast<ShapedType>(getOffset().getType()).getRank() ==
                                getSource().getType().getRank();
    }
  }];
}

def FA4_ShiftOp : FA4_Op<"shift", [Pure]> {
  let summary = "Adds its head's vector to each token";
  let description = [{
    ```
    result[b, t, h] = source[b, t, h] + offset[b, h]
    ```

    The sum is formed in f32 and rounded once. It restores what `fa4.quantize`
    subtracted. `source` is `[batch, tokens, heads, dim]`, and `offset` is
    `[batch, heads, dim]` or `[heads, dim]`. With `negated`, it is subtracted.

    ```mlir
    %k = fa4.shift %centred, %mean
        : (tensor<?x?x8x128xf32>, tensor<?x8x128xf32>) -> tensor<?x?x8x128xbf16>
    ```
  }];

  let arguments = (ins RankedTensorOf<[BF16, F16, F32]>:$source,
                       RankedTensorOf<[F32]>:$offset, UnitAttr:$negated);
  let results = (outs RankedTensorOf<[BF16, F16, F32]>:$result);

  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def FA4_FakeQuantizeOp : FA4_KeywordOp<"fake_quantize",
    (ins RankedTensorOf<[BF16, F16]>:$source),
    (ins FA4_Keyword<"lengths", [I32]>:$lengths, FA4_Keyword<"cu_seqlens", [I32]>:$cu_seqlens),
    (ins FA4_EnumAttr<FA4_QuantFormat>:$format)> {
  let summary = "Rounds to a format whose blocks run along the tokens";
  let description = [{
    `source` is `[batch, tokens, heads, dim]`, or `[tokens, heads, dim]` with
    `cu_seqlens`, and `dim` is a multiple of 32. The keyword operands are those of
    `fa4.quantize`. Tokens in no sequence count as zeros.

    Each sequence is cut into groups of 128 tokens. Each group and head is quantized by
    itself, to nvfp4, mxfp4 or fp8, and dequantized again, saturating. So a token affects
    no other group. The global scale is the least power of 64, from 2^-30 to 2^96, that
    is no less than the default one of `fa4.quantize`.

    ```mlir
    %rounded = fa4.fake_quantize %v {format = "nvfp4"} : (!kv) -> !kv
    ```
  }];

  let results = (outs RankedTensorOf<[BF16, F16]>:$result);
  let declarations = [{
    static constexpr int64_t kGroup = 128;
  }];
}

def FA4_AddOp : FA4_Op<"add", [Pure, AllTypesMatch<["lhs", "rhs", "result"]>]> {
  let summary = "Adds two tensors";
  let description = [{
    The sum is formed in f32 and rounded once. It joins the gradients of attention
    over disjoint sets of keys, as `fa4.merge` joins the results.

    ```mlir
    %dq = fa4.add %dq_near, %dq_far : tensor<?x?x32x128xbf16>
    ```
  }];

  let arguments = (ins RankedTensorOf<[BF16, F16, F32]>:$lhs,
                       RankedTensorOf<[BF16, F16, F32]>:$rhs);
  let results = (outs RankedTensorOf<[BF16, F16, F32]>:$result);
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

def FA4_BufferOrToken : AnyTypeOf<[AnyStridedMemRef,
    Type<CPred<"$_self.getAbstractType().getName() == \"gpu.async_token\"">,
         "async token">]>;

def FA4_OnBuffersOp : FA4_Op<"on_buffers", [IsolatedFromAbove,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
    DeclareOpInterfaceMethods<RegionBranchOpInterface>]> {
  let summary = "Runs fa4 ops on the contents of buffers";
  let description = [{
    What `--one-shot-bufferize` makes of the other ops. The body gets each input as
    a tensor. What it returns is written to the `outs` in order, and the rest is put
    in new buffers, which are the results. One of the `outs` shares no memory with
    another operand, unless it is the input that `fa4.append` updates.

    Like an op of the `gpu` dialect, it may take `!gpu.async.token`s before its inputs
    and give one after its results. It then starts after those, and does not wait.

    ```mlir
    %t1 = fa4.on_buffers %t0, %x outs(%o) : (!gpu.async.token, !m, !m) -> !gpu.async.token {
    ^bb0(%t: tensor<1x9x4x64xf16>):
      %out = fa4.attention %t, %t, %t : (!t, !t, !t) -> !t
      fa4.return %out : tensor<1x9x4x64xf16>
    }
    ```
  }];
  // Types and the body tell the groups apart, since stored ops have no segments.
  let arguments = (ins Variadic<FA4_BufferOrToken>:$all_operands);
  let results = (outs Variadic<FA4_BufferOrToken>:$all_results);
  let regions = (region SizedRegion<1>:$body);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
  let hasCanonicalizer = 1;

  let extraClassDeclaration = [{
    OperandRange getDependencies();
    /// The inputs, and then the `outs`.
    OperandRange getBuffers();
    OperandRange getInputs();
    OperandRange getOuts();
    /// The results but the token.
    ResultRange getNewBuffers();
    /// Null if the op waits.
    Value getToken();

    /// Whether nothing can tell if it has run.
    bool isUnobserved();
  }];
}

def FA4_ReturnOp : FA4_Op<"return", [Pure, Terminator, HasParent<"OnBuffersOp">,
    DeclareOpInterfaceMethods<RegionBranchTerminatorOpInterface>]> {
  let summary = "Gives the results of `fa4.on_buffers`";
  let arguments = (ins Variadic<AnyRankedTensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

#endif // FA4_DIALECT_FA4_IR_FA4OPS_TD

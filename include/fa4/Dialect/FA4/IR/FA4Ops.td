// The public ops.

#ifndef FA4_DIALECT_FA4_IR_FA4OPS_TD
#define FA4_DIALECT_FA4_IR_FA4OPS_TD

include "fa4/Dialect/FA4/IR/FA4Dialect.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def FA4_AttentionOp : FA4_Op<"attention", [Pure, FA4_KeywordOperands]> {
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
    256, and of 32 for an operand that comes from `fa4.dequantize`.

    `scale` defaults to `1 / sqrt(dim)`. With `causal`, query `i` sees the keys
    `j <= i + keys - queries`. A query that sees no key has a zero output and an
    `lse` of minus infinity.

    The keyword operands `query_term`, `[batch, heads, queries]`, and
    `key_term`, `[batch, heads, keys]`, are finite f32 values that are added to
    the dot product before `scale`. They restore what was subtracted from keys
    or queries before those were quantized.

    `qk_format` names a format to which `query` and `key` are calibrated and
    quantized; `--fa4-calibrate` defines how. Where both are quantized and
    `value` is fp8, the probabilities may be rounded to FP8, unless `wide_p`.

    ```mlir
    !q = tensor<?x?x32x128xbf16>
    !kv = tensor<?x?x8x128xbf16>
    %o, %lse = fa4.attention %q, %k, %v {causal, scale = 0.125 : f32}
        : (!q, !kv, !kv) -> (!q, tensor<?x32x?xf32>)
    ```
  }];

  let arguments = !con((ins
    RankedTensorOf<[BF16, F16]>:$query,
    RankedTensorOf<[BF16, F16]>:$key,
    RankedTensorOf<[BF16, F16]>:$value,
    UnitAttr:$causal,
    OptionalAttr<F32Attr>:$scale,
    OptionalAttr<StrAttr>:$qk_format,
    UnitAttr:$wide_p), FA4_KeywordArguments);
  let results = (outs
    RankedTensorOf<[BF16, F16, F32]>:$output,
    Optional<RankedTensorOf<[F32]>>:$lse);

  let assemblyFormat = [{
    $query `,` $key `,` $value `` custom<Keywords>($extras, $keywords) attr-dict
    `:` functional-type(operands, results)
  }];
  // These stay as they are when arguments are added.
  let builders = !listflatten(!foreach(causal, ["UnitAttr", "bool"], [
    OpBuilder<(ins "TypeRange":$resultTypes, "Value":$query, "Value":$key,
                   "Value":$value, causal:$causal,
                   CArg<"FloatAttr", "{}">:$scale), [{
      $_state.addTypes(resultTypes);
      $_state.addOperands({query, key, value});
      Properties &properties = $_state.getOrAddProperties<Properties>();
      properties.causal = causal ? $_builder.getUnitAttr() : nullptr;
      properties.scale = scale;
    }]>,
    OpBuilder<(ins "Type":$output, "Type":$lse, "Value":$query, "Value":$key,
                   "Value":$value, causal:$causal,
                   CArg<"FloatAttr", "{}">:$scale), [{
      Type types[] = {output, lse};
      build($_builder, $_state, ArrayRef(types, lse ? 2 : 1), query, key, value,
            causal, scale);
    }]>]));
  let useCustomPropertiesEncoding = 1;
  let hasVerifier = 1;

  let extraClassDeclaration = [{
    /// The axes of `query`, `key`, `value` and `output`.
    enum Axis : unsigned { kBatchAxis, kTokenAxis, kHeadAxis, kDimAxis };

    int64_t getHeads() { return getQuery().getType().getDimSize(kHeadAxis); }
    int64_t getKvHeads() { return getKey().getType().getDimSize(kHeadAxis); }
    int64_t getDim() { return getQuery().getType().getDimSize(kDimAxis); }
    int64_t getDimV() { return getValue().getType().getDimSize(kDimAxis); }

    Value getQueryTerm() { return getKeyword("query_term"); }
    Value getKeyTerm() { return getKeyword("key_term"); }
    /// The `scale` attribute, or its default.
    float getSoftmaxScale();
  }];
}

def FA4_QuantizeOp : FA4_Op<"quantize", [Pure, FA4_KeywordOperands]> {
  let summary = "Rounds values to FP4 or FP8 codes and their scales";
  let description = [{
    The results are the operands of `fa4.dequantize`, and their types choose the
    format as they do there. The last axis is a static multiple of 32.

    Each step below is IEEE f32. `top` is the largest code, 6 or 448.

    ```
    x      = source - offset
    scale  = round(max |x| of the block / (top * global))
    code   = round(x * (1 / (scale * global)))
    ```

    Codes and nvfp4's scales round to nearest even and saturate. The scales of
    mxfp4 and mxfp8 round up to a power of two, from 2^-127. fp8 has none, as if
    `scale` were 1. Zeros keep their sign, except that a zero scale gives code
    0. A block with a NaN or an infinity gets the NaN scale; in fp8 that element
    gets the NaN code.

    The keyword operand `global_scale`, which is positive and finite, gives
    `global`. Otherwise it is the largest finite `|x|` over 2688 for nvfp4 and
    over 448 for fp8, or 1 if that is zero, and 1 for the other formats. A global
    scale of shape `[batch, heads]` is found for each of those apart.

    The keyword operand `offset` is `[heads, dim]` or `[batch, heads, dim]`.

    ```mlir
    %codes, %scales, %global = fa4.quantize %x
        : (tensor<?x128xbf16>)
        -> (tensor<?x128xf4E2M1FN>, tensor<?x8xf8E4M3FN>, tensor<f32>)
    %codes, %same = fa4.quantize %x global_scale(%given)
        : (tensor<?x128xbf16>, tensor<f32>)
        -> (tensor<?x128xf8E4M3FN>, tensor<f32>)
    ```
  }];

  let arguments = !con((ins RankedTensorOf<[BF16, F16, F32]>:$source),
                       FA4_KeywordArguments);
  let results = (outs
    AnyRankedTensor:$codes,
    Optional<AnyRankedTensor>:$scales,
    RankedTensorOf<[F32]>:$globalScale);

  let assemblyFormat = [{
    $source `` custom<Keywords>($extras, $keywords) attr-dict
    `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;

  let extraClassDeclaration = [{
    QuantFormat getFormat();
    Value getGivenScale() { return getKeyword("global_scale"); }
    Value getOffset() { return getKeyword("offset"); }
  }];
}

def FA4_DequantizeOp : FA4_Op<"dequantize", [Pure]> {
  let summary = "Widens FP4 or FP8 codes and applies their scales";
  let description = [{
    ```
    result[..., i] = codes[..., i] * scales[..., i / block] * globalScale
    ```

    The element types choose the format:

    | Format | `codes`    | `scales`    | `block` |
    |--------|------------|-------------|---------|
    | nvfp4  | `f4E2M1FN` | `f8E4M3FN`  | 16      |
    | mxfp4  | `f4E2M1FN` | `f8E8M0FNU` | 32      |
    | mxfp8  | `f8E4M3FN` | `f8E8M0FNU` | 32      |
    | fp8    | `f8E4M3FN` | none        |         |

    FP4 codes may also be one `i8` per two elements, the even one in the low
    bits. The last axis is static and a whole number of blocks; kernels need a
    multiple of 32. `globalScale` has rank 0, or is `[batch, heads]` for a result
    of `[batch, tokens, heads, dim]`.

    The product is formed in f32 and then rounded to the result's element type,
    except for `fa4.attention`, which always sees the unrounded values.

    ```mlir
    %k = fa4.dequantize %codes, %scales, %global
        : (tensor<?x?x8x128xf4E2M1FN>, tensor<?x?x8x8xf8E4M3FN>, tensor<f32>)
        -> tensor<?x?x8x128xbf16>
    ```
  }];

  let arguments = (ins
    AnyRankedTensor:$codes,
    Optional<AnyRankedTensor>:$scales,
    RankedTensorOf<[F32]>:$globalScale);
  let results = (outs RankedTensorOf<[BF16, F16, F32]>:$result);

  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;

  let extraClassDeclaration = [{
    QuantFormat getFormat();
    /// How many consecutive values share a scale, or 0 if there are no scales.
    int64_t getBlockSize();
    /// 2 where `codes` holds bytes of FP4, otherwise 1.
    int64_t getCodesPerElement();
  }];
}

def FA4_MeanOp : FA4_Op<"mean", [Pure]> {
  let summary = "The mean of each channel over a sequence's tokens";
  let description = [{
    From `[batch, tokens, heads, dim]` to f32 `[batch, heads, dim]`. NaN and
    infinity count as zero, and no tokens give zeros.

    ```mlir
    %mean = fa4.mean %k : (tensor<?x?x8x128xbf16>) -> tensor<?x8x128xf32>
    ```
  }];

  let arguments = (ins RankedTensorOf<[BF16, F16, F32]>:$source);
  let results = (outs RankedTensorOf<[F32]>:$result);

  let assemblyFormat = "$source attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def FA4_ProjectOp : FA4_Op<"project", [Pure, FA4_KeywordOperands]> {
  let summary = "The dot product of each token with its head's vector";
  let description = [{
    ```
    result[b, h, t] = dot(source[b, t, h] - offset[b, h], vectors[b, h])
    ```

    `source` is `[batch, tokens, heads, dim]`. `vectors`, and the keyword operand
    `offset`, are `[batch, heads, dim]` or `[heads, dim]`. An operand may have
    fewer heads than the result, which then shares them as attention shares keys.
    The result is a `query_term` or a `key_term` of `fa4.attention`.

    ```mlir
    %term = fa4.project %q, %key_offset
        : (tensor<?x?x32x128xbf16>, tensor<8x128xf32>) -> tensor<?x32x?xf32>
    ```
  }];

  let arguments = !con((ins RankedTensorOf<[BF16, F16, F32]>:$source,
                            RankedTensorOf<[F32]>:$vectors),
                       FA4_KeywordArguments);
  let results = (outs RankedTensorOf<[F32]>:$result);

  let assemblyFormat = [{
    $source `,` $vectors `` custom<Keywords>($extras, $keywords) attr-dict
    `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;

  let extraClassDeclaration = [{
    Value getOffset() { return getKeyword("offset"); }
  }];
}

#endif // FA4_DIALECT_FA4_IR_FA4OPS_TD

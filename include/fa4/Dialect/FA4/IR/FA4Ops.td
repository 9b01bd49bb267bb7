// The public ops.

#ifndef FA4_DIALECT_FA4_IR_FA4OPS_TD
#define FA4_DIALECT_FA4_IR_FA4OPS_TD

include "fa4/Dialect/FA4/IR/FA4Dialect.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def FA4_AttentionOp : FA4_Op<"attention", [Pure]> {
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

    ```mlir
    !q = tensor<?x?x32x128xbf16>
    !kv = tensor<?x?x8x128xbf16>
    %o, %lse = fa4.attention %q, %k, %v {causal, scale = 0.125 : f32}
        : (!q, !kv, !kv) -> (!q, tensor<?x32x?xf32>)
    ```
  }];

  let arguments = (ins
    RankedTensorOf<[BF16, F16]>:$query,
    RankedTensorOf<[BF16, F16]>:$key,
    RankedTensorOf<[BF16, F16]>:$value,
    UnitAttr:$causal,
    OptionalAttr<F32Attr>:$scale);
  let results = (outs
    RankedTensorOf<[BF16, F16, F32]>:$output,
    Optional<RankedTensorOf<[F32]>>:$lse);

  let assemblyFormat = [{
    $query `,` $key `,` $value attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;

  let extraClassDeclaration = [{
    /// The axes of `query`, `key`, `value` and `output`.
    enum Axis : unsigned { kBatchAxis, kTokenAxis, kHeadAxis, kDimAxis };

    int64_t getHeads() { return getQuery().getType().getDimSize(kHeadAxis); }
    int64_t getKvHeads() { return getKey().getType().getDimSize(kHeadAxis); }
    int64_t getDim() { return getQuery().getType().getDimSize(kDimAxis); }
    int64_t getDimV() { return getValue().getType().getDimSize(kDimAxis); }

    /// The `scale` attribute, or its default.
    float getSoftmaxScale();
  }];
}

def FA4_DequantizeOp : FA4_Op<"dequantize", [Pure]> {
  let summary = "Widens block-scaled FP4 codes";
  let description = [{
    ```
    result[..., i] = codes[..., i] * scales[..., i / block] * globalScale
    ```

    The element type of `scales` chooses the format:

    | Format | `scales`    | `block` |
    |--------|-------------|---------|
    | nvfp4  | `f8E4M3FN`  | 16      |
    | mxfp4  | `f8E8M0FNU` | 32      |

    `codes` holds one `f4E2M1FN` per element of the result, or one `i8` per two
    elements, the even one in the low bits. The last axis is static and a whole
    number of blocks.

    The product is formed in f32 and then rounded to the result's element type,
    except for `fa4.attention`, which always sees the unrounded values.

    ```mlir
    %k = fa4.dequantize %codes, %scales, %global
        : (tensor<?x?x8x128xf4E2M1FN>, tensor<?x?x8x8xf8E4M3FN>, tensor<f32>)
        -> tensor<?x?x8x128xbf16>
    ```
  }];

  let arguments = (ins
    RankedTensorOf<[F4E2M1FN, I8]>:$codes,
    RankedTensorOf<[F8E4M3FN, F8E8M0FNU]>:$scales,
    0DTensorOf<[F32]>:$globalScale);
  let results = (outs RankedTensorOf<[BF16, F16, F32]>:$result);

  let assemblyFormat = [{
    $codes `,` $scales `,` $globalScale attr-dict
    `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;

  let extraClassDeclaration = [{
    QuantFormat getFormat();

    /// How many consecutive values share a scale.
    int64_t getBlockSize();

    /// 2 where `codes` holds bytes, otherwise 1.
    int64_t getCodesPerElement();
  }];
}

#endif // FA4_DIALECT_FA4_IR_FA4OPS_TD

// The fa4_work dialect and its ops.

#ifndef FA4_DIALECT_WORK_OPS_TD
#define FA4_DIALECT_WORK_OPS_TD

include "fa4/Dialect/FA4/IR/FA4Dialect.td"
include "fa4/Dialect/Tile/IR/TileAttrs.td"
include "fa4/Dialect/Work/IR/WorkEnums.td"

def Work_Dialect : Dialect {
  let name = "fa4_work";
  let cppNamespace = "::mlir::fa4::work";
  let summary = "Attention divided into partial results (internal)";
  let description = [{
    Here an attention is one or more partial attentions, whose results are then
    finished. Small rewrites of those ops say how the work is divided: which heads
    share a tile, whether keys are split, and which sequences a kernel takes.
    Nothing here depends on an instruction.
  }];
  let dependentDialects = ["::mlir::fa4::FA4Dialect",
                           "::mlir::fa4::tile::TileDialect"];
}

class Work_Op<string mnemonic, list<Trait> traits = []>
    : Op<Work_Dialect, mnemonic, [Pure, AttrSizedOperandSegments] # traits> {
  let hasVerifier = 1;
}

defvar Work_F32s = RankedTensorOf<[F32]>;
defvar Work_Indices = RankedTensorOf<[I32], [HasAnyRankOfPred<[1]>]>;
defvar Work_Count = OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>;

def Work_PartialAttentionOp : Work_Op<"partial_attention", [FA4_ScalarFunctions]> {
  let summary = "attention of some rows to a share of the keys, not yet normalized";
  let description = [{
    For each part of the keys and each row, with `s` the scores of `fa4.attention`:

    ```
    sum    = sum_j exp(s[j] - max)
    output = sum_j exp(s[j] - max) * value[j]
    ```

    `max` is close enough to the largest score that nothing overflows, and is minus
    infinity if the row sees no key of that part. The results lie as those of a varlen
    attention with a token for each part of each query: `output` is
    `[tokens, heads, dim_v]`, and the others are `[heads, tokens]`.

    `query`, `key` and `value` are each a tensor of the 16-bit type `element`, with or
    without a global scale, or the operands of a `fa4.dequantize`. Then `interleaved`
    gives their scale layouts. With `value_in_key`, `value` repeats `key` and stands for so
    many of its first channels.
    The other operands, the regions and the hints are those of `fa4.attention`.

    | Given | The work is divided so that |
    |---|---|
    | `packed_heads` | so many heads of a GQA group count as one. Its rows are those heads of the first query, then of the second, and so on |
    | `splits` | each sequence's keys have so many parts, and otherwise one |
    | `balanced` | the work plan gives each sequence its own number of parts |
    | `min_queries`, `max_queries` | only the sequences with so many queries are computed |
    | `when` | nothing is computed unless that holds |

    `kernel` names the schedule table, and `usual_queries` is the most queries that a
    sequence is expected to have. `factors` has the types in which MMAs take Q, K, P
    and V. An operand that is stored in another type is widened to that, or with a
    `pv_format` is taken as the codes behind its `fa4.fake_quantize`. With
    `reads_tiles`, the tensors that the regions index by query and key are aligned,
    and arrive a tile at a time. With `finite_mask`, `tile_map` was made from the
    `score_mod` too.

    ```mlir
    %o, %max, %sum = fa4_work.partial_attention query(%q) key(%k) value(%v)
        splits(%n) {element = bf16, packed_heads = 4, scale = 0.125 : f32}
        : (!q, !kv, !kv, index)
        -> (tensor<?x32x128xf32>, tensor<32x?xf32>, tensor<32x?xf32>)
    ```
  }];
  let arguments = (ins
    Variadic<AnyRankedTensor>:$query, Variadic<AnyRankedTensor>:$key,
    Variadic<AnyRankedTensor>:$value,
    Optional<Work_F32s>:$query_term, Optional<Work_F32s>:$key_term,
    Optional<Work_F32s>:$q_descale, Optional<Work_F32s>:$k_descale,
    Optional<Work_F32s>:$v_descale, Optional<Work_Indices>:$kv_lengths,
    Optional<RankedTensorOf<[I32], [HasAnyRankOfPred<[2]>]>>:$page_table,
    Optional<Work_Indices>:$cu_seqlens_q, Optional<Work_Indices>:$cu_seqlens_k,
    Optional<RankedTensorOf<[I8], [HasAnyRankOfPred<[4]>]>>:$tile_map,
    Optional<RankedTensorOf<[I32, I64], [HasAnyRankOfPred<[0]>]>>:$seed,
    Optional<RankedTensorOf<[I32], [HasAnyRankOfPred<[2, 3]>]>>:$key_indices,
    Optional<RankedTensorOf<[BF16, F16]>>:$key_tail,
    Optional<Index>:$splits, Optional<I1>:$when,
    TypeAttrOf<AnyTypeOf<[BF16, F16]>>:$element, F32Attr:$scale,
    OptionalAttr<ConfinedAttr<DenseBoolArrayAttr, [DenseArrayCount<3>]>>:$interleaved,
    OptionalAttr<FA4_EnumAttr<FA4_QuantFormat>>:$pv_format, UnitAttr:$fast_softmax,
    UnitAttr:$wide_p, OptionalAttr<I64Attr>:$max_seqlen_q,
    OptionalAttr<I64Attr>:$max_seqlen_k, Work_Count:$num_splits,
    OptionalAttr<BoolAttr>:$l2_order, OptionalAttr<BoolAttr>:$l2_hints,
    UnitAttr:$batch_invariant, UnitAttr:$finite_mask, OptionalAttr<F32Attr>:$dropout_p,
    DefaultValuedAttr<Work_KernelKind, "KernelKind::Forward">:$kernel,
    Work_Count:$value_in_key, Work_Count:$packed_heads, UnitAttr:$balanced, UnitAttr:$reads_tiles,
    Work_Count:$min_queries, Work_Count:$max_queries, Work_Count:$usual_queries,
    OptionalAttr<ConfinedAttr<TypeArrayAttr, [ArrayCount<4>]>>:$factors,
    OptionalAttr<Tile_ScheduleAttr>:$schedule);
  let results = (outs Work_F32s:$output, Work_F32s:$max, Work_F32s:$sum);
  let regions = (region VariadicRegion<SizedRegion<1>>:$functions);
  let assemblyFormat = [{
    `query` `(` $query `)` `key` `(` $key `)` `value` `(` $value `)`
    (`query_term` `(` $query_term^ `)`)? (`key_term` `(` $key_term^ `)`)?
    (`q_descale` `(` $q_descale^ `)`)? (`k_descale` `(` $k_descale^ `)`)?
    (`v_descale` `(` $v_descale^ `)`)?
    (`kv_lengths` `(` $kv_lengths^ `)`)? (`page_table` `(` $page_table^ `)`)?
    (`cu_seqlens_q` `(` $cu_seqlens_q^ `)`)? (`cu_seqlens_k` `(` $cu_seqlens_k^ `)`)?
    (`tile_map` `(` $tile_map^ `)`)? (`seed` `(` $seed^ `)`)?
    (`key_indices` `(` $key_indices^ `)`)? (`key_tail` `(` $key_tail^ `)`)?
    (`splits` `(` $splits^ `)`)?
    (`when` `(` $when^ `)`)? (`kernel` $kernel^)?
    attr-dict `:` functional-type(operands, results) `` custom<Functions>($functions)
  }];
  let builders = [
    // The other operands and attributes are set afterwards.
    OpBuilder<(ins "Value":$query, "Value":$key, "Value":$value, "float":$scale,
                   "unsigned":$functions)>];
  let hasRegionVerifier = 1;

  let extraClassDeclaration = [{
    enum Factor : uint8_t { kQ, kK, kP, kV };
    Type getFactor(Factor which) {
      return cast<TypeAttr>(getFactorsAttr()[which]).getValue();
    }

    Stored getStoredQuery();
    Stored getStoredKey();
    Stored getStoredValue();

    /// The op whose codes could stand for the value, or null.
    FakeQuantizeOp findValueRounding();
    /// Whether they do, by its `factors`.
    bool takesValueCodes() {
      return getPvFormat() && getFactor(kV) != getStoredValue().getType().getElementType();
    }

    int64_t getHeads() { return getStoredQuery().getHeads(); }
    /// How many query heads share a KV head.
    int64_t getGroup() { return getHeads() / getStoredKey().getHeads(); }
    int64_t getRowsPerQuery() { return getPackedHeads().value_or(1); }
    /// The bytes of one key and its value, with their scales.
    int64_t countKeyBytes() {
      return getStoredKey().countRowBytes() +
             (getValueInKey() ? 0 : getStoredValue().countRowBytes());
    }
    /// Whether each key brings a term or a scale, which pass through shared memory.
    bool adjustsColumns() { return getKeyTerm() || getStoredKey().hasScalePerToken(); }
    /// Whether sequences have lengths of their own.
    bool hasLengths() { return getCuSeqlensQ() || getCuSeqlensK() || getKvLengths(); }
    /// Whether its work items come from a work plan.
    bool isPlanned() {
      return !getKeyIndices() &&
             (getCuSeqlensQ() || getBalanced() || getMinQueries() || getMaxQueries());
    }
    /// Whether only the `wide` kernel can run it.
    bool needsWideKernel();
    /// The most queries that a sequence has, or is expected to have.
    std::optional<int64_t> findQueryBound();

    /// How many whole queries of so many `heads` fit each part of its schedule's tile.
    int64_t countTileQueries(int64_t heads);

    /// Whether its `score_mod` is only a finite mask, which most tiles go without.
    bool masksByScore();

    /// The reads of its regions that `reads_tiles` applies to.
    SmallVector<Operation *> findTiledReads();

    /// Why its heads cannot be packed. It is empty if they can.
    StringRef findObstacleToPacking();

    /// The one op that takes the results.
    FinishOp getFinish();
    /// Gives that op a further partial attention, which starts as a copy of this.
    PartialAttentionOp addSibling();
  }];
}

def Work_WidenOp : Work_Op<"widen"> {
  let summary = "codes times their block scales, which 16 bits hold exactly";
  let description = [{
    Unless `when` holds, the results have no elements. With the index operands of an
    attention, only the tokens of sequences with at least `min_queries` are written.

    With a `page_table`, the result has a page for each of its entries. The second
    result is then the table of those, with -1 where there was no such page.

    ```mlir
    %wide = fa4_work.widen %codes scales(%scales) when(%pays) : (!codes, !scales, i1) -> !kv
    ```
  }];
  let arguments = (ins
    AnyRankedTensor:$codes, Optional<AnyRankedTensor>:$scales, I1:$when,
    Optional<Work_Indices>:$kv_lengths,
    Optional<RankedTensorOf<[I32], [HasAnyRankOfPred<[2]>]>>:$page_table,
    Optional<Work_Indices>:$cu_seqlens_q, UnitAttr:$interleaved, Work_Count:$min_queries);
  let results = (outs RankedTensorOf<[BF16, F16]>:$result,
                      Optional<RankedTensorOf<[I32], [HasAnyRankOfPred<[2]>]>>:$new_table);
  let assemblyFormat = [{
    $codes (`scales` `(` $scales^ `)`)? `when` `(` $when `)`
    (`kv_lengths` `(` $kv_lengths^ `)`)? (`page_table` `(` $page_table^ `)`)?
    (`cu_seqlens_q` `(` $cu_seqlens_q^ `)`)? attr-dict `:` functional-type(operands, results)
  }];
}

def Work_FinishOp : Work_Op<"finish"> {
  let summary = "merges the parts of a partial attention, and normalizes";
  let description = [{
    ```
    lse    = log(sum_p sum[p] * exp(max[p]) + exp(sinks)) + scale * query_term
    output = sum_p parts[p] * exp(max[p] - lse)
    ```

    The second line leaves out the `query_term`. The results are those of
    `fa4.attention`, and `sizes` has the sizes of the output's axes before its heads.

    `parts` has the three results of each partial attention. Between them, those
    compute each sequence once.

    ```mlir
    %out = fa4_work.finish %o, %max, %sum sizes(%batch, %queries) sinks(%sinks)
        : (!parts, !rows, !rows, index, index, tensor<32xf32>) -> !q
    ```
  }];
  let arguments = (ins
    Variadic<Work_F32s>:$parts, Variadic<Index>:$sizes,
    Optional<RankedTensorOf<[F32], [HasAnyRankOfPred<[1]>]>>:$sinks,
    Optional<Work_F32s>:$query_term);
  let results = (outs RankedTensorOf<[BF16, F16, F32]>:$output,
                      Optional<Work_F32s>:$lse);
  let assemblyFormat = [{
    $parts `sizes` `(` $sizes `)` (`sinks` `(` $sinks^ `)`)?
    (`query_term` `(` $query_term^ `)`)?
    attr-dict `:` functional-type(operands, results)
  }];

  let extraClassDeclaration = [{
    /// The ops that give the parts. They differ only in how they divide the work.
    SmallVector<PartialAttentionOp, 2> getPartials();
  }];
}

#endif // FA4_DIALECT_WORK_OPS_TD

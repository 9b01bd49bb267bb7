// Ops of the fa4_tile dialect.

#ifndef FA4_DIALECT_TILE_OPS_TD
#define FA4_DIALECT_TILE_OPS_TD

include "fa4/Dialect/Tile/IR/TileAttrs.td"
include "fa4/Dialect/Tile/IR/TileInterfaces.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Tile_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits>;

class Tile_AnchorOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, traits # [Tile_AnchorOpInterface]> {
  let hasVerifier = 1;
}

// Kernels and their scalars

def Tile_KernelOp : Tile_Op<"kernel", [IsolatedFromAbove, NoTerminator,
                                       SingleBlock, Symbol]> {
  let summary = "the program that runs for each work item";
  let description = [{
    The arguments view the launch's inputs and then its outputs.

    Three attributes let adjacent launches overlap (programmatic dependent launch):

    | Attribute | The kernel |
    |---|---|
    | `triggers` | lets the next one start, once it has started itself and done any first wait |
    | `waits_first` | may start early, and waits for the one before it to finish before it runs any item |
    | `waits_last` | runs beside the one before it, and does not end before that has |

    ```mlir
    fa4_tile.kernel @copy(%in: !view, %out: !view) schedule #schedule { ... }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name,
                       OptionalAttr<Tile_ScheduleAttr>:$schedule, UnitAttr:$triggers,
                       UnitAttr:$waits_first, UnitAttr:$waits_last);
  let regions = (region SizedRegion<1>:$region);
  let extraClassDeclaration = [{
    /// Whether it may start before the kernel ahead of it has finished.
    bool isDependent() { return getWaitsFirst() || getWaitsLast(); }
  }];
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

class Tile_GridOp<string mnemonic, string what> : Tile_Op<mnemonic, [Pure]> {
  let summary = what;
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_WorkItemOp : Tile_GridOp<"work_item", "this CTA's first work item">;

// With an operand, only the device knows the number.
class Tile_LimitedGridOp<string mnemonic, string what> : Tile_GridOp<mnemonic, what> {
  let arguments = (ins Optional<I32>:$limit);
  let assemblyFormat = "(`limit` $limit^)? attr-dict";
  let builders = [OpBuilder<(ins), [{ $_state.addTypes($_builder.getI32Type()); }]>];
}

def Tile_WorkCountOp : Tile_LimitedGridOp<"work_count",
    "the launch's number of work items, or else `limit`">;
def Tile_GridSizeOp : Tile_LimitedGridOp<"grid_size",
    "the number of CTAs, up to any `limit`"> {
  let description = [{
    A kernel that asks for this loops over work items itself, and is launched
    with no more CTAs than can run at once.
  }];
}

def Tile_LimitItemsOp : Tile_Op<"limit_items"> {
  let summary = "gives a persistent kernel a number of work items that the host lacks";
  let description = [{
    There are so many `items`, and at most so many `ctas` take part. Neither may
    depend on the work item. `fa4-tile-make-persistent` removes this op.
  }];
  let arguments = (ins I32:$items, I32:$ctas);
  let assemblyFormat = "$items `on` $ctas attr-dict";
}

def Tile_WarpItemOp : Tile_GridOp<"warp_item", "this warp's own work item"> {
  let description = [{
    A kernel that asks for this has one role, of one warp. Each of the four
    warps of CTA c runs it for itself, with the items 4c to 4c + 3.
  }];
}
def Tile_L2BytesOp : Tile_GridOp<"l2_bytes", "the size of the device's L2 cache">;

def Tile_ExtentOp : Tile_Op<"extent", [Pure]> {
  let summary = "the size of a view along one axis";
  let arguments = (ins Tile_View:$view, I64Attr:$axis);
  let results = (outs I32:$result);
  let assemblyFormat = "$view `axis` $axis attr-dict `:` qualified(type($view))";
  let hasVerifier = 1;
}

def Tile_TripCountOp : Tile_Op<"trip_count", [Pure]> {
  let summary = "max(count, 1), as the bound of a tile loop";
  let description = [{
    A tile loop runs at least once, so pipelining needs no predicates. Loads
    out of range give zeros, which makes the extra iteration harmless.
  }];
  let arguments = (ins I32:$count);
  let results = (outs I32:$result);
  let assemblyFormat = "$count attr-dict";
}

def Tile_SkipUnlessOp : Tile_Op<"skip_unless"> {
  let summary = "lets a work item that stores nothing end at once";
  let description = [{
    It only saves time, so a persistent kernel keeps it only if all items have
    the same condition. So do all roles, which test it before they use any
    channel.
  }];
  let arguments = (ins I1:$needed);
  let assemblyFormat = "$needed attr-dict";
}

def Tile_AwaitLaunchOp : Tile_Op<"await_launch"> {
  let summary = "waits for the kernel before this one to finish";
  let description = [{
    A kernel that `waits_last` may do its own work first, and then wait here for its
    inputs. Each role runs this after its scalars, and before it loads any tile.
  }];
  let assemblyFormat = "attr-dict";
}

include "fa4/Dialect/Tile/IR/MemoryOps.td"

// Arithmetic on tiles

defvar Tile_ColumnRange = ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>]>;

def Tile_DotOp : Tile_AnchorOp<"dot", [Pure, AttrSizedOperandSegments,
    OptionalTypesMatchWith<"the accumulator has the result's type", "result",
                           "acc", "$_self">]> {
  let summary = "matrix product";
  let description = [{
    `result = acc + lhs * rhs`, in f32, where a missing `acc` is zero. With
    `transposed`, `rhs` is given as N x K. With `lhs_transposed`, `lhs` is 16-bit
    floats given as K x M.

    The factors are 16-bit floats or FP8. With `scales` for `lhs` and for `rhs`,
    which is then transposed, they are codes as `fa4_tile.dequantize` takes them.

    One factor may be f16 and the other bf16. A factor from `fa4_tile.split` is
    twice as deep as the other, and stands for the sums of its parts.

    With `lhs_columns` or `rhs_columns`, a first column and a count, the factor is
    only those columns of the operand.

    ```mlir
    %s = fa4_tile.dot "qk" %q, %k transposed
        : tensor<128x64xbf16>, tensor<96x64xbf16> -> tensor<128x96xf32>
    ```
  }];
  let arguments = (ins StrAttr:$anchor, Tile_Matrix:$lhs, Tile_Matrix:$rhs,
                       UnitAttr:$transposed, Optional<Tile_F32>:$acc,
                       Variadic<Tile_Scales>:$scales, UnitAttr:$lhs_transposed,
                       OptionalAttr<Tile_ColumnRange>:$lhs_columns,
                       OptionalAttr<Tile_ColumnRange>:$rhs_columns);
  let results = (outs Tile_F32:$result);
  let builders = [
    OpBuilder<(ins "Type":$type, "StringRef":$anchor, "Value":$lhs, "Value":$rhs,
                   "bool":$transposed, "Value":$acc, "ValueRange":$scales,
                   CArg<"bool", "false">:$lhsTransposed), [{
      build($_builder, $_state, type, anchor, lhs, rhs, transposed, acc, scales,
            lhsTransposed, nullptr, nullptr);
    }]>];
  let extraClassDeclaration = [{
    /// The columns of `lhs` or `rhs` that the product takes. Empty means all.
    ArrayRef<int64_t> getColumns(OpOperand &factor);
    /// The type of those columns.
    RankedTensorType getFactorType(OpOperand &factor);
  }];
  let assemblyFormat = [{
    $anchor $lhs (`transposed` $lhs_transposed^)? `,`
    $rhs (`transposed` $transposed^)? (`plus` $acc^)?
    (`scales` $scales^)? attr-dict
    `:` type($lhs) `,` type($rhs) (`,` type($scales)^)? `->` type($result)
  }];
}

def Tile_ReduceOp : Tile_AnchorOp<"reduce", [Pure]> {
  let summary = "sum or maximum of each row";
  let description = [{
    A result of rank 2 holds partial results: with W columns, column `c`
    combines the source's columns `c`, `c + W`, and so on. Those need no
    exchange between threads. `max` ignores NaN.
  }];
  let arguments = (ins OptionalAttr<StrAttr>:$anchor, Tile_ReduceKind:$kind,
                       Tile_F32:$source);
  let results = (outs Tile_Any:$result);
  let assemblyFormat = [{
    ($anchor^)? `kind` $kind $source attr-dict
    `:` type($source) `->` type($result)
  }];
}

def Tile_ReduceRowsOp : Tile_Op<"reduce_rows", [Pure,
    AllTypesMatch<["source", "result"]>]> {
  let summary = "gives each row the sum or maximum of its group of rows";
  let description = [{
    Groups are `count` adjacent rows, a power of two up to 32.
  }];
  let arguments = (ins Tile_ReduceKind:$kind,
                       Tile_Shaped<[F32], [1, 2], "tile or row vector of f32">:$source,
                       I32:$count);
  let results = (outs Tile_Any:$result);
  let assemblyFormat = "`kind` $kind $source `in` $count attr-dict `:` type($source)";
}

def Tile_CountRowsOp : Tile_Op<"count_rows", [Pure,
    AllTypesMatch<["before", "total"]>, AllShapesMatch<["flags", "total"]>]> {
  let summary = "tells each row how many earlier rows, and how many in all, are true";
  let arguments = (ins Tile_Shaped<[I1], [1], "row vector of i1">:$flags);
  let results = (outs Tile_I32Rows:$before, Tile_I32Rows:$total);
  let assemblyFormat = "$flags attr-dict `:` type($flags) `->` type($total)";
}

def Tile_MapOp : Tile_AnchorOp<"map", [Pure, IsolatedFromAbove]> {
  let summary = "computes each element by a scalar function";
  let description = [{
    The region takes the element's column, then its part of each input: an
    element of a tile, its row's value of a row vector, or a whole scalar or
    view. It holds `arith`, `math`, `fa4_tile.load_scalar` and `fa4_tile.extent`.
    The result may also be a row vector or a scalar, whose column is 0.

    What does not depend on the column is computed once for each row, and before
    the loop if it can be. What does not depend on the row is computed once for
    each column. Floats that depend on a tile may be a few ulp off.

    ```mlir
    %keep = fa4_tile.map (%rows) : (tensor<64xi32>) -> tensor<64x128xi1> {
    ^bb0(%column: i32, %row: i32):
      %same = arith.cmpi eq, %row, %column : i32
      fa4_tile.yield %same : i1
    }
    ```
  }];
  let arguments = (ins OptionalAttr<StrAttr>:$anchor, Variadic<AnyType>:$inputs);
  let results = (outs AnyTypeOf<[Tile_Any, Tile_Number]>:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    ($anchor^)? ` ` `(` $inputs `)` attr-dict
    `:` functional-type($inputs, $result) $region
  }];
  let hasRegionVerifier = 1;
}

def Tile_MapYieldOp : Tile_Op<"yield", [Pure, Terminator, HasParent<"MapOp">]> {
  let summary = "gives one element of a `fa4_tile.map`";
  let arguments = (ins Tile_Number:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

def Tile_ConvertOp : Tile_AnchorOp<"convert", [Pure, SameOperandsAndResultShape]> {
  let summary = "rounds f32 to nearest even, or widens 16 bits to f32";
  let description = [{
    FP8 saturates.
  }];
  let arguments = (ins OptionalAttr<StrAttr>:$anchor, Tile_Float:$source);
  let results = (outs Tile_Float:$result);
  let assemblyFormat = [{
    ($anchor^)? $source attr-dict `:` type($source) `->` type($result)
  }];
}

def Tile_SplitOp : Tile_AnchorOp<"split", [Pure]> {
  let summary = "writes each value as the sum of two bf16";
  let description = [{
    Each 16 columns become 16 leading parts and then 16 remainders. Together
    they have 16 bits of precision, so they hold any f16 exactly.
  }];
  let arguments = (ins StrAttr:$anchor,
                       Tile_Shaped<[F16, F32], [2], "tile of f16 or f32">:$source);
  let results = (outs Tile_Shaped<[BF16], [2], "tile of bf16">:$result);
  let assemblyFormat = "$anchor $source attr-dict `:` type($source) `->` type($result)";
}

def Tile_QuantizeOp : Tile_AnchorOp<"quantize", [Pure]> {
  let summary = "`fa4.quantize` on a tile, with one global scale or one for each row";
  let arguments = (ins StrAttr:$anchor, Tile_F32:$source,
                       AnyTypeOf<[F32, Tile_F32Rows]>:$global_scale, UnitAttr:$search);
  let results = (outs Tile_Codes:$codes, Optional<Tile_AnyScales>:$scales);
  let assemblyFormat = [{
    $anchor $source `over` $global_scale (`search` $search^)? attr-dict
    `:` type($source) `,` type($global_scale) `->` type(results)
  }];
}

def Tile_BlockMaxOp : Tile_Op<"block_max", [Pure]> {
  let summary = "the maximum of each block of adjacent columns, or NaN if it has one";
  let arguments = (ins Tile_F32:$source);
  let results = (outs Tile_F32:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_RoundWeightsOp : Tile_AnchorOp<"round_weights", [Pure,
    AllShapesMatch<["steps", "scales"]>]> {
  let summary = "rounds a softmax's weights to FP4, and sums what they have become";
  let description = [{
    The weights are `ratios` times each block's `steps`. Ratios become codes from 0 to 6,
    and steps become scales, both to nearest even and saturating. No step is negative, and
    for E8M0 each is NaN or a normal power of two already. `sums` has 8 partial sums of
    each row's codes times their scales.
  }];
  let arguments = (ins StrAttr:$anchor, Tile_F32:$ratios, Tile_F32:$steps);
  let results = (outs Tile_Shaped<[I8], [2], "tile of FP4 pairs">:$codes,
                      Tile_Scales:$scales, Tile_F32:$sums);
  let assemblyFormat = [{
    $anchor $ratios `by` $steps attr-dict `:` functional-type(operands, results)
  }];
}

def Tile_DequantizeOp : Tile_AnchorOp<"dequantize", [Pure,
                                                     AttrSizedOperandSegments]> {
  let summary = "widens codes and multiplies them by their block scales";
  let description = [{
    A code of i8 holds two E2M1 values, the even column low. A scale covers 16
    columns if it is E4M3 and 32 if it is E8M0, and FP8 may have none. Scales of
    f32 share the columns equally. Each scale is first multiplied in
    f32 by `factor` if there is one.
  }];
  let arguments = (ins StrAttr:$anchor, Tile_Codes:$codes,
                       Optional<Tile_AnyScales>:$scales, Optional<F32>:$factor);
  let results = (outs Tile_Shaped<[BF16, F16, F32], [2],
                                  "tile of bf16, f16 or f32">:$result);
  let assemblyFormat = [{
    $anchor $codes (`,` $scales^)? (`times` $factor^)? attr-dict
    `:` type($codes) (`,` type($scales)^)? `->` type($result)
  }];
}

def Tile_AddColumnsOp : Tile_AnchorOp<"add_columns", [Pure, AttrSizedOperandSegments,
    AllTypesMatch<["source", "result"]>]> {
  let summary = "source[r, c] * scales[c] * factor[r] + terms[c]";
  let description = [{
    It has `scales`, or `terms` with a `factor`, or all three. The factor may be a
    scalar, and the other two may be longer than a row.
  }];
  let arguments = (ins StrAttr:$anchor, Tile_F32:$source, Optional<Tile_F32Rows>:$scales,
                       Optional<AnyTypeOf<[F32, Tile_F32Rows]>>:$factor,
                       Optional<Tile_F32Rows>:$terms);
  let results = (outs Tile_F32:$result);
  let assemblyFormat = [{
    $anchor $source (`scales` $scales^)? (`times` $factor^)? (`plus` $terms^)? attr-dict
    `:` functional-type(operands, results)
  }];
}

def Tile_ScaleRowsOp : Tile_AnchorOp<"scale_rows", [Pure,
    AllTypesMatch<["source", "result"]>,
    OptionalTypesMatchWith<"the addend has the source's type", "source",
                           "addend", "$_self">]> {
  let summary = "multiplies each row by its own factor, and may add a tile";
  let description = [{
    `mostly_ones` says that testing the factors for 1 is likely to save work, and
    that zeros may stay zeros whatever the factors.
  }];
  let arguments = (ins OptionalAttr<StrAttr>:$anchor, Tile_F32:$source,
                       Tile_F32Rows:$factors, UnitAttr:$mostly_ones,
                       Optional<Tile_F32>:$addend);
  let results = (outs Tile_F32:$result);
  let assemblyFormat = [{
    ($anchor^)? $source `by` $factors (`mostly_ones` $mostly_ones^)?
    (`plus` $addend^)? attr-dict `:` type($source) `,` type($factors)
  }];
  let builders = [
    OpBuilder<(ins "StringAttr":$anchor, "Value":$source, "Value":$factors), [{
      build($_builder, $_state, anchor, source, factors, nullptr, nullptr);
    }]>];
}

def Tile_RunningMaxOp : Tile_Op<"running_max", [Pure,
    AllTypesMatch<["previous", "candidate", "factors", "max", "decay", "rest"]>,
    AllTypesMatch<["scores", "reduced"]>]> {
  let summary = "the reference that an online softmax subtracts";
  let description = [{
    `candidate` is the maximum of each row of `scores`, and the positive
    `factors` take scores to powers of two.

    ```
    max   = max(previous, candidate)
    decay = exp2((previous - max) * factors)
    reduced[r, c] - rest[r] = scores[r, c] - max[r]
    ```

    Usually `reduced` is `scores` and `rest` is `max`, so that one FMA can both
    subtract and scale. That rounds `rest * factors` first. So where the product
    would reach 2^11, `reduced` has already lost the maximum, and `rest` is zero.

    The reference only prevents overflow. With `lag`, it moves only when it is
    more than so many powers of two behind, and a warp in which no row moves
    skips all of this. A rewrite may set `lag` up to `headroom`, if that is given.
    A NaN candidate is taken.

    Narrow weights would vanish in a tile far below the reference. Given the `peak`,
    which is the highest reference so far, it therefore also falls to a candidate that
    is `kFall` powers of two below it, but never to more than `kDepth` below the peak.
  }];
  let arguments = (ins Tile_F32Rows:$previous, Tile_F32Rows:$candidate,
                       Tile_F32:$scores, Tile_F32Rows:$factors, Optional<Tile_F32Rows>:$peak,
                       OptionalAttr<F32Attr>:$headroom, OptionalAttr<F32Attr>:$lag);
  let results = (outs Tile_F32Rows:$max, Tile_F32Rows:$decay, Tile_F32:$reduced,
                      Tile_F32Rows:$rest, Optional<Tile_F32Rows>:$next_peak);
  let extraClassDeclaration = [{
    static constexpr double kFall = 5, kDepth = 32;
  }];
  let assemblyFormat = [{
    $previous `,` $candidate `of` $scores `times` $factors attr-dict
    `:` type($max) `,` type($scores) (`peak` $peak^ `:` type($peak) `->` type($next_peak))?
  }];
  let hasVerifier = 1;
}

def Tile_Exp2PolynomialOp : Tile_Op<"exp2_polynomial", [Pure,
    AllTypesMatch<["source", "result"]>]> {
  let summary = "2^x without the special-function unit, for x below 128";
  let description = [{
    With `f = x - floor(x)`, the result is
    `2^floor(x) * (1 + c[0] f + c[1] f^2 + ...)`. It is 0 from -127 down, and the
    largest f32 for a NaN.
  }];
  let arguments = (ins Tile_F32:$source,
                       ConfinedAttr<DenseF32ArrayAttr,
                                    [ArrayMinCount<1>]>:$coefficients);
  let results = (outs Tile_F32:$result);
  // Outside the dictionary, an array prints too few digits to read back exactly.
  let assemblyFormat = "$source attr-dict `:` type($result)";
}

// Shapes and masks

def Tile_BroadcastOp : Tile_Op<"broadcast", [Pure]> {
  let summary = "repeats a scalar, a row vector along the columns, or each column for a block";
  let arguments = (ins AnyTypeOf<[F32, I32, Tile_F32Rows, Tile_I32Rows, Tile_F32]>:$source);
  let results = (outs Tile_Any:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_IotaOp : Tile_Op<"iota", [Pure]> {
  let summary = "start + r in row r";
  let arguments = (ins I32:$start);
  let results = (outs Tile_I32Rows:$result);
  let assemblyFormat = "$start attr-dict `:` type($result)";
}

def Tile_PrefixMaskOp : Tile_Op<"prefix_mask", [Pure]> {
  let summary = "true in the first lengths[r] columns of row r";
  let description = [{
    Lengths may be negative or exceed the number of columns. If `inverted`, it
    is true in the other columns.
  }];
  let arguments = (ins Tile_I32Rows:$lengths, UnitAttr:$inverted);
  let results = (outs Tile_Flags:$result);
  let assemblyFormat = [{
    $lengths (`inverted` $inverted^)? attr-dict
    `:` type($lengths) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_DropoutOp : Tile_Op<"dropout", [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "zeros where dropout takes a weight, or with `negates` the weight negated";
  let description = [{
    `key`, `salt` and `threshold` are as in `fa4.attention`. `rows` counts up from a
    multiple of 16, and so do the columns from `first`. The rows are queries or, if it is
    `transposed`, keys.
  }];
  let arguments = (ins Tile_F32:$source, Tile_I32Rows:$rows, I32:$first, I32:$key, I32:$salt,
                       ConfinedAttr<I32Attr, [IntNonNegative, IntMaxValue<65535>]>:$threshold,
                       UnitAttr:$transposed, UnitAttr:$negates);
  let results = (outs Tile_F32:$result);
  let assemblyFormat = [{
    $source `at` $rows `,` $first `key` $key `salt` $salt `from` $threshold
    (`transposed` $transposed^)? (`negates` $negates^)? attr-dict
    `:` type($source) `,` type($rows)
  }];
  let hasVerifier = 1;
}

def Tile_MaskOp : Tile_Op<"mask", [Pure, AllTypesMatch<["source", "result"]>,
                                   AllShapesMatch<["source", "keep"]>]> {
  let summary = "minus infinity wherever `keep` is false";
  let description = [{
    Unless `pending` is positive, `keep` is all true. It counts the iterations that may
    hide anything: from this one on or, if they come last, up to this one.
  }];
  let arguments = (ins Tile_F32:$source, Tile_Flags:$keep, I32:$pending);
  let results = (outs Tile_F32:$result);
  let assemblyFormat = [{
    $source `,` $keep `pending` $pending attr-dict
    `:` type($source) `,` type($keep)
  }];
}

def Tile_ShortcutOp : Tile_Op<"shortcut", [Pure,
    AllTypesMatch<["general", "usual", "result"]>]> {
  let summary = "a tile that only a few iterations have to compute";
  let description = [{
    The result is `general` if that is `needed`, and otherwise `usual`. It is needed
    only while `pending`, which is that of the loop's `fa4_tile.mask`, is positive.
  }];
  let arguments = (ins Tile_F32:$general, Tile_F32:$usual, I1:$needed, I32:$pending);
  let results = (outs Tile_F32:$result);
  let assemblyFormat = [{
    $general `if` $needed `else` $usual `pending` $pending attr-dict `:` type($result)
  }];
}

def Tile_HidePiecesOp : Tile_Op<"hide_pieces", [Pure,
    AllTypesMatch<["source", "result"]>]> {
  let summary = "minus infinity in some of the equal pieces of each row";
  let description = [{
    There is a condition for each piece, and it rarely holds.
  }];
  let arguments = (ins Tile_F32:$source, Variadic<I1>:$hidden);
  let results = (outs Tile_F32:$result);
  let assemblyFormat = "$source `if` `[` $hidden `]` attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Tile_HideMissingOp : Tile_Op<"hide_missing", [Pure,
    AllTypesMatch<["source", "result"]>]> {
  let summary = "minus infinity in the columns whose page does not exist";
  let description = [{
    Column `c` is token `first + c` of row `sequence` of the page table. There
    are so many `pages`, and `first` is a multiple of the number of columns.
  }];
  let arguments = (ins Tile_F32:$source, Tile_View:$table, I32:$sequence, I32:$first,
                       I32:$pages, ConfinedAttr<I64Attr, [IntPositive]>:$page_size);
  let results = (outs Tile_F32:$result);
  let assemblyFormat = [{
    $source `,` $table `[` $sequence `,` $first `]` `pages` $pages `of` $page_size
    attr-dict `:` type($result) `,` qualified(type($table))
  }];
  let hasVerifier = 1;
}

def Tile_BlendOp : Tile_Op<"blend", [Pure,
    AllTypesMatch<["base", "other", "result"]>]> {
  let summary = "takes some groups of 8 columns from a second tile";
  let description = [{
    `groups` lists the groups that come from `other`. Elementwise work whose
    result is not taken costs nothing.
  }];
  let arguments = (ins Tile_F32:$base, Tile_F32:$other, DenseI64ArrayAttr:$groups);
  let results = (outs Tile_F32:$result);
  let assemblyFormat = "$base `,` $other $groups attr-dict `:` type($result)";
}

def Tile_TransposeOp : Tile_AnchorOp<"transpose", [Pure]> {
  let summary = "exchanges the rows and columns of a tile, through shared memory";
  let description = [{
    A transposed tile of FP8 may only be the right operand of a dot.
  }];
  let arguments = (ins StrAttr:$anchor,
                       Tile_Shaped<[F8E4M3FN, F32], [2], "tile of FP8 or f32">:$source);
  let results = (outs Tile_Matrix:$result);
  let assemblyFormat = "$anchor $source attr-dict `:` type($source) `->` type($result)";
}

def Tile_UnzipOp : Tile_AnchorOp<"unzip", [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "puts the even columns of each group of 8 before the odd ones";
  let description = [{
    An MMA's result reaches shared memory fastest in that order. Where threads share a row,
    it can go only there. `inverse` restores the order.
  }];
  let arguments = (ins StrAttr:$anchor, Tile_F32:$source, UnitAttr:$inverse);
  let results = (outs Tile_F32:$result);
  let assemblyFormat = "$anchor $source (`inverse` $inverse^)? attr-dict `:` type($result)";
}

def Tile_RelayOp : Tile_Op<"relay", [Pure, Tile_AnchorOpInterface,
                                     AllTypesMatch<["source", "result"]>]> {
  let summary = "passes a tile through a role's registers";
  let description = [{
    As the left factor of an issued dot, it then lies in tensor memory, and takes none
    of shared memory's bandwidth.
  }];
  let arguments = (ins StrAttr:$anchor, Tile_Matrix:$source);
  let results = (outs Tile_Matrix:$result);
  let assemblyFormat = "$anchor $source attr-dict `:` type($result)";
}

def Tile_SliceOp : Tile_Op<"slice", [Pure]> {
  let summary = "adjacent columns of a tile";
  let description = [{
    With `shares`, the source and the result are each cut into so many equal shares of
    columns. Each share of the result starts `column / shares` into that of the source.
    So a grid of warps can take a part of a tile without exchanging any of it.
  }];
  let arguments = (ins Tile_Matrix:$source, I64Attr:$column, Tile_Shares:$shares);
  let results = (outs Tile_Matrix:$result);
  let assemblyFormat = [{
    $source `column` $column attr-dict `:` type($source) `->` type($result)
  }];
  let hasVerifier = 1;
}

include "fa4/Dialect/Tile/IR/ThreadOps.td"

#endif // FA4_DIALECT_TILE_OPS_TD

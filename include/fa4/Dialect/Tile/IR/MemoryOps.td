// The ops of fa4_tile that read and write device memory.

#ifndef FA4_DIALECT_TILE_MEMORY_OPS_TD
#define FA4_DIALECT_TILE_MEMORY_OPS_TD

def Tile_LoadOp : Tile_AnchorOp<"load", [AttrSizedOperandSegments,
                                         MemoryEffects<[MemRead]>]> {
  let summary = "reads a tile from a view";
  let description = [{
    The tile starts at `indices`. Its rows run along `axis` and its columns
    along the last axis. Elements past the view's end read as zero, as do the
    rows from `valid` on.

    A tile may lie in several equal pieces, as in pages. Each one after the
    first has two `pieces`, which replace the indices of axis 0 and of `axis`.

    With a page table, the view is `[pages, page_size, ...]` and `axis` is 1. The
    first index is then a row of the table, and the second a token of that
    sequence. Each row is looked up, and reads as zero if its page does not exist.

    With `packed = [m, n]`, row `r` lies `r / n` along `axis` and `r % n` along the
    next axis, as the heads of queries do. `valid` counts along `axis`. Rows from
    `m * n` on hold zeros, or other elements of the view.

    `evict` is a hint for L2. The rest applies where threads load the tile:
    `aligned` requires of the view what TMA does, and `interleaved` is the
    `scale_layout` of `fa4.dequantize`.

    ```mlir
    %k = fa4_tile.load "k" %view[%b, %token, %h, %c0] axis 1
        : !fa4_tile.view<?x?x8x128xbf16> -> tensor<128x128xbf16>
    %v = fa4_tile.load "v" %pages[%p0, %c0, %h, %c0] then [%p1, %c0] axis 1
        valid %n : !fa4_tile.view<?x16x8x128xbf16> -> tensor<32x128xbf16>
    ```
  }];
  let arguments = !con((ins StrAttr:$anchor), Tile_Window,
                       (ins Optional<Tile_View>:$table, UnitAttr:$aligned,
                            UnitAttr:$interleaved, Tile_Packing:$packed));
  let results = (outs Tile_Any:$result);
  let assemblyFormat = !strconcat("$anchor", Tile_WindowFormat, [{
    (`table` $table^ `:` qualified(type($table)))? (`packed` $packed^)?
    (`aligned` $aligned^)? (`interleaved` $interleaved^)? attr-dict
    `:` qualified(type($view)) `->` type($result)
  }]);
  let builders = [
    OpBuilder<(ins "Type":$type, "StringRef":$anchor, "Value":$view,
                   "ValueRange":$indices, "int64_t":$axis,
                   CArg<"Value", "nullptr">:$valid, CArg<"bool", "false">:$aligned), [{
      build($_builder, $_state, type, anchor, view, indices, /*pieces=*/{}, valid,
            axis, /*evict=*/nullptr, /*table=*/nullptr, aligned,
            /*interleaved=*/false, /*packed=*/nullptr);
    }]>];
}

def Tile_StoreOp : Tile_AnchorOp<"store", [AttrSizedOperandSegments,
                                           MemoryEffects<[MemWrite]>]> {
  let summary = "writes a tile to a view";
  let description = [{
    The reverse of `fa4_tile.load`. What that would read as zero is dropped. One
    that `accumulates` adds f32 to the view, atomically.

    Work items add in no fixed order unless they have `counters`, which start as zeros.
    Each item counts its additions at the index `own`. In each iteration it first waits
    for the item that counts at `previous`, unless that is negative, to have added in the
    same iteration or to have left its loop. That item must be an earlier one, and the
    kernel not persistent: CTAs start in order, but need not all run at once. Along a chain
    of items, the trip counts must only rise or only fall.
  }];
  let arguments = !con((ins StrAttr:$anchor, Tile_Any:$value), Tile_Window,
                       (ins UnitAttr:$aligned, UnitAttr:$accumulates,
                            Tile_Packing:$packed, Optional<Tile_View>:$counters,
                            Optional<I32>:$own, Optional<I32>:$previous));
  let assemblyFormat = !strconcat("$anchor $value `,`", Tile_WindowFormat, [{
    (`packed` $packed^)? (`aligned` $aligned^)? (`accumulates` $accumulates^)?
    (`as` $own^ `after` $previous `in` $counters `:` qualified(type($counters)))? attr-dict
    `:` type($value) `->` qualified(type($view))
  }]);
  let builders = [
    OpBuilder<(ins "StringRef":$anchor, "Value":$value, "Value":$view,
                   "ValueRange":$indices, "int64_t":$axis,
                   CArg<"Value", "nullptr">:$valid, CArg<"bool", "false">:$aligned,
                   CArg<"bool", "false">:$accumulates), [{
      build($_builder, $_state, anchor, value, view, indices, /*pieces=*/{}, valid,
            axis, /*evict=*/nullptr, aligned, accumulates, /*packed=*/nullptr,
            /*counters=*/nullptr, /*own=*/nullptr, /*previous=*/nullptr);
    }]>];
}

def Tile_StoreTransposedOp : Tile_AnchorOp<"store_transposed", [MemoryEffects<[MemWrite]>]> {
  let summary = "writes a tile whose rows run along the view's last axis";
  let description = [{
    The tile starts at `indices`, and its columns run along `axis`. Those from `valid`
    on are dropped. The others must be in range.
  }];
  let arguments = (ins StrAttr:$anchor, Tile_Shaped<[BF16, F16], [2], "tile of 16-bit floats">:$value,
                       Tile_View:$view, Variadic<I32>:$indices, I32:$valid, I64Attr:$axis);
  let assemblyFormat = [{
    $anchor $value `,` $view `[` $indices `]` `axis` $axis `valid` $valid attr-dict
    `:` type($value) `->` qualified(type($view))
  }];
}

def Tile_GatherOp : Tile_AnchorOp<"gather", [MemoryEffects<[MemRead]>]> {
  let summary = "reads each row of a tile from its own place in a view";
  let description = [{
    There is a row vector of indices for each axis. The last one counts whole
    rows of the tile, of which that axis holds a static number, or part of one.
    What is out of range reads as zeros.
    A row vector has rows of one element. `aligned` and
    `interleaved` are as in `fa4_tile.load`, with tokens along axis 1.
  }];
  let arguments = (ins StrAttr:$anchor, Tile_View:$view,
                       Variadic<Tile_I32Rows>:$indices, UnitAttr:$aligned,
                       UnitAttr:$interleaved);
  let results = (outs Tile_Any:$result);
  let assemblyFormat = [{
    $anchor $view `[` $indices `]` (`aligned` $aligned^)?
    (`interleaved` $interleaved^)? attr-dict
    `:` qualified(type($view)) `[` type($indices) `]` `->` type($result)
  }];
}

def Tile_ScatterOp : Tile_AnchorOp<"scatter", [MemoryEffects<[MemWrite]>]> {
  let summary = "the reverse of `fa4_tile.gather`";
  let arguments = (ins StrAttr:$anchor, Tile_Any:$value, Tile_View:$view,
                       Variadic<Tile_I32Rows>:$indices, UnitAttr:$aligned,
                       UnitAttr:$interleaved);
  let assemblyFormat = [{
    $anchor $value `,` $view `[` $indices `]` (`aligned` $aligned^)?
    (`interleaved` $interleaved^)? attr-dict
    `:` type($value) `->` qualified(type($view)) `[` type($indices) `]`
  }];
}

def Tile_ScatterAddOp : Tile_AnchorOp<"scatter_add", [MemoryEffects<[MemWrite]>,
    AllShapesMatch<["values", "positions"]>]> {
  let summary = "adds each element to its own place in a view, atomically";
  let description = [{
    The view is contiguous, and `positions` count its elements row by row. They are in
    range, or negative for an element that is dropped. The sums have no fixed order.
  }];
  let arguments = (ins StrAttr:$anchor, Tile_F32:$values, Tile_View:$view,
                       Tile_Shaped<[I32], [2], "tile of i32">:$positions);
  let assemblyFormat = [{
    $anchor $values `,` $view `[` $positions `]` attr-dict
    `:` type($values) `->` qualified(type($view)) `[` type($positions) `]`
  }];
}

def Tile_LoadScalarOp : Tile_Op<"load_scalar", [Pure, AttrSizedOperandSegments,
    TypesMatchWith<"the result is an element of the view", "view", "result",
                   "::llvm::cast<ViewType>($_self).getElementType()">,
    OptionalTypesMatchWith<"the default is an element of the view", "view",
        "otherwise", "::llvm::cast<ViewType>($_self).getElementType()">]> {
  let summary = "reads one element of an input";
  let description = [{
    Out of range it gives `otherwise`. Without that, it must be in range.
  }];
  let arguments = (ins Tile_View:$view, Variadic<I32>:$indices,
                       Optional<Tile_Number>:$otherwise);
  let results = (outs Tile_Number:$result);
  let assemblyFormat = [{
    $view (`[` $indices^ `]`)? (`or` $otherwise^)? attr-dict
    `:` qualified(type($view))
  }];
  let builders = [
    OpBuilder<(ins "Value":$view, "ValueRange":$indices), [{
      build($_builder, $_state, view, indices, Value());
    }]>];
  let hasVerifier = 1;
}

def Tile_CountBelowOp : Tile_Op<"count_below", [Pure]> {
  let summary = "searches an input of offsets that do not decrease";
  let description = [{
    How many `i` have `max(view[i], 0) + i * step < limit`. With `column`, the
    view has two axes and the offsets are `view[i, column]`.
  }];
  let arguments = (ins Tile_View:$view, I32:$limit, I32Attr:$step,
                       OptionalAttr<I32Attr>:$column);
  let results = (outs I32:$result);
  let assemblyFormat = [{
    $view (`column` $column^)? `,` $limit `step` $step attr-dict
    `:` qualified(type($view))
  }];
  let hasVerifier = 1;
}

def Tile_RecursOp : Tile_Op<"recurs", [Pure, AllTypesMatch<["values", "positions"]>,
    AllShapesMatch<["values", "result"]>]> {
  let summary = "tells each row whether its value comes again later in an input";
  let description = [{
    The view is i32 of one or two axes, and `positions` count its elements row
    by row. The result is false for a negative value.
  }];
  let arguments = (ins Tile_I32Rows:$values, Tile_View:$view,
                       Tile_I32Rows:$positions);
  let results = (outs Tile_Shaped<[I1], [1], "row vector of i1">:$result);
  let assemblyFormat = [{
    $values `in` $view `after` $positions attr-dict
    `:` type($values) `,` qualified(type($view)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_StoreScalarOp : Tile_Op<"store_scalar", [MemoryEffects<[MemWrite]>]> {
  let summary = "writes one element, which must be in range, if a condition holds";
  let arguments = (ins F32:$value, Tile_View:$view, Variadic<I32>:$indices,
                       I1:$condition);
  let assemblyFormat = [{
    $value `,` $view (`[` $indices^ `]`)? `if` $condition attr-dict
    `:` qualified(type($view))
  }];
  let hasVerifier = 1;
}

def Tile_StoreMaxOp : Tile_AnchorOp<"store_max", [MemoryEffects<[MemWrite]>]> {
  let summary = "atomically raises one element to the largest of a row vector";
  let description = [{
    The element is in range, and neither it nor any value is negative or NaN.
  }];
  let arguments = (ins StrAttr:$anchor, Tile_F32Rows:$values, Tile_View:$view,
                       Variadic<I32>:$indices);
  let assemblyFormat = [{
    $anchor $values `,` $view (`[` $indices^ `]`)? attr-dict
    `:` type($values) `->` qualified(type($view))
  }];
}

#endif // FA4_DIALECT_TILE_MEMORY_OPS_TD

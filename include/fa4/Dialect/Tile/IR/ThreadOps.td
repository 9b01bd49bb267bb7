// The ops of fa4_tile for bookkeeping that each thread does on scalars.

#ifndef FA4_DIALECT_TILE_THREAD_OPS_TD
#define FA4_DIALECT_TILE_THREAD_OPS_TD

def Tile_ThreadsOp : Tile_Op<"threads", [NoRegionArguments, NoTerminator, SingleBlock]> {
  let summary = "runs its body in each thread of the CTA";
  let description = [{
    The body works on scalars alone, and may have any `scf` control flow. All
    threads must reach each `scan`, `sort` and `sync` together, so the kernel has
    one role of whole warpgroups.

    ```mlir
    fa4_tile.threads {
      %i = fa4_tile.thread
      %count = fa4_tile.read %counts[%i] : !fa4_tile.view<?xi32>
      %first, %total = fa4_tile.scan kind add %count : i32
      fa4_tile.write %first, %firsts[%i] : !fa4_tile.view<?xi32>
    }
    ```
  }];
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "attr-dict-with-keyword $region";
  let hasRegionVerifier = 1;
}

class Tile_ThreadOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, traits> {
  let hasVerifier = 1;
}

def Tile_ThreadIdOp : Tile_ThreadOp<"thread"> {
  let summary = "the number of this thread";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_ScanOp : Tile_ThreadOp<"scan", [AllTypesMatch<["value", "before", "total"]>]> {
  let summary = "the sum or maximum over the earlier threads, and over all";
  let description = [{
    No value is negative, and the first thread gets zero. With `in_warp`, each warp
    works alone.
  }];
  let arguments = (ins Tile_ReduceKind:$kind, AnyTypeOf<[I32, F32]>:$value,
                       UnitAttr:$in_warp);
  let results = (outs AnyTypeOf<[I32, F32]>:$before, AnyTypeOf<[I32, F32]>:$total);
  let assemblyFormat = "`kind` $kind $value (`in_warp` $in_warp^)? attr-dict `:` type($value)";
}

def Tile_SortOp : Tile_ThreadOp<"sort"> {
  let summary = "gives thread i the number of the thread with the i-th greatest key";
  let description = [{
    Only the first `count` threads take part, and the others get their own number.
    Equal keys keep their order, and a key counts as at most 2^20.
  }];
  let arguments = (ins I32:$key, I32:$count);
  let results = (outs I32:$result);
  let assemblyFormat = "$key `among` $count attr-dict";
}

def Tile_ReadScalarOp : Tile_ThreadOp<"read", [MemoryEffects<[MemRead]>]> {
  let summary = "reads an element that the kernel may have written, or zero out of range";
  let arguments = (ins Tile_View:$view, Variadic<I32>:$indices);
  let results = (outs I32:$result);
  let assemblyFormat = "$view `[` $indices `]` attr-dict `:` qualified(type($view))";
}

def Tile_WriteScalarOp : Tile_ThreadOp<"write", [MemoryEffects<[MemWrite]>]> {
  let summary = "writes an element, unless it is out of range";
  let arguments = (ins I32:$value, Tile_View:$view, Variadic<I32>:$indices);
  let assemblyFormat = "$value `,` $view `[` $indices `]` attr-dict `:` qualified(type($view))";
}

def Tile_SyncOp : Tile_ThreadOp<"sync"> {
  let summary = "lets each thread read what the others have written";
  let assemblyFormat = "attr-dict";
}

#endif // FA4_DIALECT_TILE_THREAD_OPS_TD

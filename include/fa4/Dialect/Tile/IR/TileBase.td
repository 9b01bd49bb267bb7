// The fa4_tile dialect, its view type and its tile constraints.

#ifndef FA4_DIALECT_TILE_BASE_TD
#define FA4_DIALECT_TILE_BASE_TD

include "fa4/Dialect/Tile/IR/TileEnums.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Tile_Dialect : Dialect {
  let name = "fa4_tile";
  let cppNamespace = "::mlir::fa4::tile";
  let summary = "Sequential programs over tiles (internal)";
  let description = [{
    A kernel is a plain loop over tiles: statically shaped tensors of rank 2,
    or of rank 1 with one value per row. Control flow is `scf.for`, and
    elementwise work is `arith` and `math`. Nothing here says which warp does
    what; that is the job of the kernel's `#fa4_tile.schedule`.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let extraClassDeclaration = [{
    void registerAttributes();
  }];
}

def Tile_View : TypeDef<Tile_Dialect, "View"> {
  let mnemonic = "view";
  let summary = "view of device memory";
  let description = [{
    A tensor in device memory whose last axis is dense and whose other strides
    are known at run time, such as `!fa4_tile.view<?x?x8x128xbf16>`.
  }];
  let parameters = (ins ArrayRefParameter<"int64_t">:$shape,
                        "Type":$elementType);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    /// The view of `tensor` as it is stored, with FP4 and i1 as bytes.
    static ViewType of(RankedTensorType tensor);
    int64_t getRank() const { return getShape().size(); }
  }];
}

class Tile_Shaped<list<Type> elements, list<int> ranks, string summary>
    : Type<And<[StaticShapeTensorOf<elements>.predicate,
                HasAnyRankOfPred<ranks>]>,
           summary, "::mlir::RankedTensorType">;

def Tile_Number : AnyTypeOf<[AnySignlessInteger, AnyFloat]>;
def Tile_Any : Tile_Shaped<[AnyInteger, AnyFloat], [1, 2], "tile or row vector">;
def Tile_Matrix : Tile_Shaped<[AnyInteger, AnyFloat], [2], "tile">;
def Tile_F32 : Tile_Shaped<[F32], [2], "tile of f32">;
def Tile_Float : Tile_Shaped<[F32, BF16, F16, F8E4M3FN], [2], "tile of floats">;
def Tile_Codes : Tile_Shaped<[I8, F8E4M3FN, F8E5M2], [2], "tile of FP4 pairs or FP8">;
def Tile_Scales : Tile_Shaped<[F8E4M3FN, F8E8M0FNU], [2], "tile of block scales">;
def Tile_AnyScales : Tile_Shaped<[F8E4M3FN, F8E8M0FNU, F32], [2], "tile of block scales">;
defvar Tile_Shares = DefaultValuedAttr<ConfinedAttr<I64Attr, [IntPositive]>, "1">;
def Tile_Flags : Tile_Shaped<[I1], [2], "tile of i1">;
def Tile_F32Rows : Tile_Shaped<[F32], [1], "row vector of f32">;
def Tile_I32Rows : Tile_Shaped<[I32], [1], "row vector of i32">;

// Where a tile lies in a view, as `fa4_tile.load` explains.
defvar Tile_Window = (ins Tile_View:$view, Variadic<I32>:$indices,
                          Variadic<I32>:$pieces, Optional<I32>:$valid,
                          I64Attr:$axis, OptionalAttr<Tile_Eviction>:$evict);
// How many indices of `axis`, and of the next axis, the rows of a window cover.
defvar Tile_Packing = OptionalAttr<ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>]>>;
defvar Tile_WindowFormat = [{
  $view `[` $indices `]` (`then` ` ` `[` $pieces^ `]`)? `axis` $axis
  (`valid` $valid^)? (`evict` $evict^)?
}];

#endif // FA4_DIALECT_TILE_BASE_TD

// Enumerations of the fa4_tile dialect.

#ifndef FA4_DIALECT_TILE_ENUMS_TD
#define FA4_DIALECT_TILE_ENUMS_TD

include "mlir/IR/EnumAttr.td"

def Tile_ReduceKind : I32EnumAttr<"ReduceKind", "row reduction", [
    I32EnumAttrCase<"Add", 0, "add">, I32EnumAttrCase<"Max", 1, "max">,
    I32EnumAttrCase<"MaxOrNan", 2, "max_or_nan">]> {
  let cppNamespace = "::mlir::fa4::tile";
}

def Tile_Eviction : I32EnumAttr<"Eviction", "when L2 should drop the data", [
    I32EnumAttrCase<"First", 0, "first">, I32EnumAttrCase<"Last", 1, "last">]> {
  let cppNamespace = "::mlir::fa4::tile";
}

def Tile_MmaKind : I32EnumAttr<"MmaKind", "family of matrix instructions", [
    I32EnumAttrCase<"MmaSync", 0, "mma_sync">, I32EnumAttrCase<"Wgmma", 1, "wgmma">,
    I32EnumAttrCase<"Tcgen05", 2, "tcgen05">]> {
  let cppNamespace = "::mlir::fa4::tile";
}

def Tile_CopyKind : I32EnumAttr<"CopyKind", "way to move tiles to and from device memory", [
    I32EnumAttrCase<"Tma", 0, "tma">, I32EnumAttrCase<"CpAsync", 1, "cp_async">,
    I32EnumAttrCase<"Direct", 2, "direct">]> {
  let cppNamespace = "::mlir::fa4::tile";
}

#endif // FA4_DIALECT_TILE_ENUMS_TD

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

#endif // FA4_DIALECT_TILE_ENUMS_TD

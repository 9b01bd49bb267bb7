// The interface of ops that a schedule can name.

#ifndef FA4_DIALECT_TILE_INTERFACES_TD
#define FA4_DIALECT_TILE_INTERFACES_TD

include "mlir/IR/OpBase.td"

def Tile_AnchorOpInterface : OpInterface<"AnchorOpInterface"> {
  let cppNamespace = "::mlir::fa4::tile";
  let description = [{
    An op that a schedule can name. Ops without a name follow the anchors
    around them.
  }];
  let methods = [
    InterfaceMethod<"The name, or null.", "::mlir::StringAttr", "getAnchorAttr">,
    InterfaceMethod<"Renames the op.", "void", "setAnchorAttr",
                    (ins "::mlir::StringAttr":$name)>
  ];
}

#endif // FA4_DIALECT_TILE_INTERFACES_TD

// The enumerations of the fa4_host dialect.

#ifndef FA4_DIALECT_HOST_IR_HOSTENUMS_TD
#define FA4_DIALECT_HOST_IR_HOSTENUMS_TD

include "mlir/IR/EnumAttr.td"

def Host_ParamKind : I32Enum<"ParamKind", "kind of kernel parameter", [
    I32EnumCase<"TensorMap", 0, "tensor_map">,
    I32EnumCase<"Pointer", 1, "pointer">,
    I32EnumCase<"Extent", 2, "extent">,
    I32EnumCase<"Stride", 3, "stride">,
    I32EnumCase<"Items", 4, "items">,
    I32EnumCase<"Rows", 5, "rows">,
    I32EnumCase<"L2Bytes", 6, "l2_bytes">,
    I32EnumCase<"RaggedMap", 7, "ragged_map">,
    I32EnumCase<"Counter", 8, "counter">]> {
  let cppNamespace = "::mlir::fa4::host";
}

#endif // FA4_DIALECT_HOST_IR_HOSTENUMS_TD

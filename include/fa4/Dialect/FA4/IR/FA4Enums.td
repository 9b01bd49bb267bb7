// Enumerations of the public dialect.

#ifndef FA4_DIALECT_FA4_IR_FA4ENUMS_TD
#define FA4_DIALECT_FA4_IR_FA4ENUMS_TD

include "mlir/IR/EnumAttr.td"

class FA4_Enum<string name, string summary, list<I32EnumCase> cases>
    : I32Enum<name, summary, cases> {
  let cppNamespace = "::mlir::fa4";
}

def FA4_QuantFormat : FA4_Enum<"QuantFormat",
    "nvfp4, mxfp4, mxfp8, fp8, fp8_e5m2 or fp8_block", [
    I32EnumCase<"NVFP4", 0, "nvfp4">, I32EnumCase<"MXFP4", 1, "mxfp4">,
    I32EnumCase<"MXFP8", 2, "mxfp8">, I32EnumCase<"FP8", 3, "fp8">,
    I32EnumCase<"FP8E5M2", 4, "fp8_e5m2">, I32EnumCase<"FP8Block", 5, "fp8_block">]>;

def FA4_Align : FA4_Enum<"Align", "bottom_right or top_left", [
    I32EnumCase<"BottomRight", 0, "bottom_right">,
    I32EnumCase<"TopLeft", 1, "top_left">]>;

def FA4_ScaleLayout : FA4_Enum<"ScaleLayout", "row_major or interleaved", [
    I32EnumCase<"RowMajor", 0, "row_major">,
    I32EnumCase<"Interleaved", 1, "interleaved">]>;

// An enum in C++, and the name of its case in IR. A compiler that does not link
// the dialect can write such an attribute too.
class FA4_EnumAttr<FA4_Enum enum> : Attr<
    And<[StrAttr.predicate,
         CPred<"::mlir::fa4::" # enum.stringToSymbolFnName #
               "(::llvm::cast<::mlir::StringAttr>($_self)).has_value()">]>,
    "the string " # enum.summary> {
  let storageType = "::mlir::StringAttr";
  let returnType = enum.cppType;
  let convertFromStorage = "*::mlir::fa4::" # enum.stringToSymbolFnName # "($_self)";
  let constBuilderCall =
      "$_builder.getStringAttr(::mlir::fa4::" # enum.symbolToStringFnName # "($0))";
}

#endif // FA4_DIALECT_FA4_IR_FA4ENUMS_TD

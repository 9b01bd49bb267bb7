// Enumerations of the fa4_work dialect.

#ifndef FA4_DIALECT_WORK_ENUMS_TD
#define FA4_DIALECT_WORK_ENUMS_TD

include "mlir/IR/EnumAttr.td"

def Work_KernelKind : I32EnumAttr<"KernelKind", "kind of attention kernel", [
    I32EnumAttrCase<"Forward", 0, "forward">, I32EnumAttrCase<"Extend", 1, "extend">,
    I32EnumAttrCase<"Decode", 2, "decode">, I32EnumAttrCase<"Wide", 3, "wide">]> {
  let cppNamespace = "::mlir::fa4::work";
}

#endif // FA4_DIALECT_WORK_ENUMS_TD

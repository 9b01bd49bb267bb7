// Enumerations of the fa4_pipe dialect.

#ifndef FA4_DIALECT_PIPE_ENUMS_TD
#define FA4_DIALECT_PIPE_ENUMS_TD

include "mlir/IR/EnumAttr.td"

class Pipe_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::mlir::fa4::pipe";
}

def Pipe_Space : Pipe_Enum<"Space", "on-chip memory", [
    I32EnumAttrCase<"Shared", 0, "shared">, I32EnumAttrCase<"Tensor", 1, "tensor">]>;

def Pipe_Agent : Pipe_Enum<"Agent", "what must finish before a signal", [
    I32EnumAttrCase<"Threads", 0, "threads">, I32EnumAttrCase<"Copy", 1, "copy">,
    I32EnumAttrCase<"Mma", 2, "mma">]>;

def Pipe_LayoutKind : Pipe_Enum<"LayoutKind", "register layout", [
    I32EnumAttrCase<"Rows", 0, "rows">, I32EnumAttrCase<"Accumulator", 1, "accumulator">,
    I32EnumAttrCase<"Mma", 2, "mma">, I32EnumAttrCase<"MmaAcross", 3, "mma_across">,
    I32EnumAttrCase<"Transposed", 4, "transposed">]>;

#endif // FA4_DIALECT_PIPE_ENUMS_TD

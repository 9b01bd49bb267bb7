// The public dialect and the base class of its ops.

#ifndef FA4_DIALECT_FA4_IR_FA4DIALECT_TD
#define FA4_DIALECT_FA4_IR_FA4DIALECT_TD

include "mlir/IR/OpBase.td"

def FA4_Dialect : Dialect {
  let name = "fa4";
  let cppNamespace = "::mlir::fa4";
  let summary = "Attention and block-scaled number formats on tensors";
  let description = [{
    Ops of this dialect say what is computed and know nothing of GPUs.
    `--fa4-decompose` defines their meaning in `linalg`.

    Users store this IR, so it only grows. A new operand is optional and is
    introduced by its keyword after the positional ones, which keeps older text
    valid. Bytecode records the dialect's version, so that a reader can tell an
    older layout from its own.
  }];
}

def FA4_KnownAttributes : NativeOpTrait<"KnownAttributes"> {
  let cppNamespace = "::mlir::fa4";
}

class FA4_Op<string mnemonic, list<Trait> traits = []>
    : Op<FA4_Dialect, mnemonic, traits # [FA4_KnownAttributes]>;

// For ops whose arguments include `FA4_KeywordArguments`. Upstream's segment
// sizes would change, and break stored IR, with each operand that is added.
def FA4_KeywordOperands : NativeOpTrait<"KeywordOperands"> {
  let cppNamespace = "::mlir::fa4";
}

defvar FA4_KeywordArguments = (ins Variadic<AnyRankedTensor>:$extras,
                                   OptionalAttr<StrArrayAttr>:$keywords);

// For ops with a variadic region `functions`. Stored IR that has none stays valid.
def FA4_ScalarFunctions : NativeOpTrait<"ScalarFunctions"> {
  let cppNamespace = "::mlir::fa4";
}

#endif // FA4_DIALECT_FA4_IR_FA4DIALECT_TD

// The public dialect and the base class of its ops.

#ifndef FA4_DIALECT_FA4_IR_FA4DIALECT_TD
#define FA4_DIALECT_FA4_IR_FA4DIALECT_TD

include "fa4/Dialect/FA4/IR/FA4Enums.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def FA4_Dialect : Dialect {
  let name = "fa4";
  let cppNamespace = "::mlir::fa4";
  let summary = "Attention and block-scaled number formats on tensors";
  let description = [{
    Ops of this dialect say what is computed and know nothing of GPUs.
    `--fa4-decompose` defines their meaning in `linalg`.

    Users store this IR, so it only grows. A new operand is optional and is
    introduced by its keyword, so stored text and bytecode stay valid.
  }];
  let hasCanonicalizer = 1;
}

def FA4_KnownAttributes : NativeOpTrait<"KnownAttributes"> {
  let cppNamespace = "::mlir::fa4";
}

class FA4_Op<string mnemonic, list<Trait> traits = []>
    : Op<FA4_Dialect, mnemonic, traits # [FA4_KnownAttributes]>;

class FA4_Named<string name> {
  string keyword = name;
}
class FA4_NamedTensor<string name, list<Type> elements>
    : Type<RankedTensorOf<elements>.predicate,
           name # ", a " # RankedTensorOf<elements>.summary, "::mlir::RankedTensorType">;

// An optional tensor that is written `keyword(%operand)`. Without `elements`,
// the op's verifier checks the element type.
class FA4_Keyword<string name, list<Type> elements = [AnyType]>
    : Optional<FA4_NamedTensor<name, elements>>, FA4_Named<name>;

// One that may be written several times. Its op names it as `repeated`.
class FA4_RepeatedKeyword<string name, list<Type> elements>
    : Variadic<FA4_NamedTensor<name, elements>>, FA4_Named<name>;

// It must be verified first, since it sets the sizes of the operand segments.
def FA4_KeywordOperands : NativeOpTrait<"KeywordOperands">, StructuralOpTrait {
  let cppNamespace = "::mlir::fa4";
}

// An op whose `positional` operands are followed by `optional` ones, which are
// each an `FA4_Keyword` and may be written in any order.
//
// The attribute `keywords` exists only until the op is verified. In bytecode,
// and optionally in the generic form, it names the optional operands in place
// of `operandSegmentSizes`, whose length changes whenever an operand is added.
class FA4_KeywordOp<string mnemonic, dag positional, dag optional, dag attributes,
                    list<Trait> traits = []>
    : FA4_Op<mnemonic, [Pure, FA4_KeywordOperands] # traits #
             !if(!gt(!size(optional), 1), [AttrSizedOperandSegments], []<Trait>)> {
  let arguments = !con(positional, optional, attributes,
                       (ins OptionalAttr<StrArrayAttr>:$keywords));
  let hasCustomAssemblyFormat = 1;
  let useCustomPropertiesEncoding = 1;
  let hasVerifier = 1;

  code declarations = "";
  string repeated = "";
  let extraClassDeclaration =
      "static constexpr StringLiteral kKeywords[] = {" #
      !interleave(!foreach(i, !range(!size(optional)),
                           "\"" # !getdagarg<FA4_Named>(optional, i).keyword # "\""), ", ") #
      "};\nstatic constexpr OperandNames kOperandNames{" # !size(positional) #
      ", kKeywords, \"" # repeated # "\"};\n" # declarations;
  let extraClassDefinition = [{
    ParseResult $cppClass::parse(OpAsmParser &parser, OperationState &state) {
      return parseKeywordOp(parser, state, kOperandNames);
    }
    void $cppClass::print(OpAsmPrinter &printer) {
      printKeywordOp(printer, *this, kOperandNames);
    }
    LogicalResult $cppClass::readProperties(DialectBytecodeReader &reader,
                                            OperationState &state) {
      return readStoredProperties<$cppClass>(reader, state);
    }
    void $cppClass::writeProperties(DialectBytecodeWriter &writer) {
      writeStoredProperties(writer, *this, getKeywordsInUse(*this, kOperandNames));
    }
  }];
}

// For ops with a variadic region `functions`.
def FA4_ScalarFunctions : NativeOpTrait<"ScalarFunctions"> {
  let cppNamespace = "::mlir::fa4";
}

def FA4_InScalarFunction : PredOpTrait<"is directly in a score_mod or a mask_mod",
    CPred<"$_op.getParentOp() && $_op.getParentOp()->hasTrait<ScalarFunctions>()">>;

#endif // FA4_DIALECT_FA4_IR_FA4DIALECT_TD

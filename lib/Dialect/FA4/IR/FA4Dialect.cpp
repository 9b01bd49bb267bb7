// Registers the public dialect's ops and interfaces.

#include "fa4/Dialect/FA4/IR/FA4.h"

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/IR/Builders.h"
#include "mlir/Transforms/InliningUtils.h"

using namespace mlir;
using namespace mlir::fa4;

/// Raise this when an op's operands or properties change their meaning, and
/// bring older IR up to date in `upgradeFromVersion`.
static constexpr uint64_t kBytecodeVersion = 2;

namespace {

struct FA4Version : DialectVersion {
  explicit FA4Version(uint64_t number) : number(number) {}
  uint64_t number;
};

struct FA4BytecodeInterface : BytecodeDialectInterface {
  explicit FA4BytecodeInterface(Dialect *dialect)
      : BytecodeDialectInterface(dialect) {}

  void writeVersion(DialectBytecodeWriter &writer) const override {
    writer.writeVarInt(kBytecodeVersion);
  }

  std::unique_ptr<DialectVersion>
  readVersion(DialectBytecodeReader &reader) const override {
    uint64_t number = 0;
    if (failed(reader.readVarInt(number)))
      return nullptr;
    if (number > kBytecodeVersion) {
      reader.emitError() << "expected fa4 bytecode of version "
                         << kBytecodeVersion << " or older, but got " << number;
      return nullptr;
    }
    return std::make_unique<FA4Version>(number);
  }
};

struct FA4InlinerInterface : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation *, Region *, bool,
                       IRMapping &) const override {
    return true;
  }
};

} // namespace

void FA4Dialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "fa4/Dialect/FA4/IR/FA4Ops.cpp.inc"
      >();
  addInterfaces<FA4BytecodeInterface, FA4InlinerInterface>();
}

LogicalResult fa4::verifyKnownAttributes(Operation *op) {
  for (NamedAttribute attribute : op->getDiscardableAttrs()) {
    StringRef name = attribute.getName();
    if (name.contains('.'))
      continue;
    InFlightDiagnostic diag = op->emitOpError("expected ");
    auto known = llvm::filter_to_vector(
        op->getName().getAttributeNames(),
        [](StringAttr own) { return own != "keywords"; });
    llvm::interleaveComma(known, diag, [&](StringAttr own) {
      diag << "'" << own.getValue() << "'";
    });
    return diag << (known.empty() ? "" : " or ")
                << "an attribute with a dialect's prefix, but got '" << name
                << "'";
  }
  return success();
}

#include "fa4/Dialect/FA4/IR/FA4Dialect.cpp.inc"

/// A dictionary, so that a new attribute needs no new version.
void AttentionOp::writeProperties(DialectBytecodeWriter &writer) {
  writer.writeOptionalAttribute(getOperation()->getPropertiesAsAttribute());
}

LogicalResult AttentionOp::readProperties(DialectBytecodeReader &reader,
                                          OperationState &state) {
  Properties &properties = state.getOrAddProperties<Properties>();
  FailureOr<const DialectVersion *> version =
      reader.getDialectVersion<FA4Dialect>();
  if (failed(version) || static_cast<const FA4Version *>(*version)->number < 2)
    return success(succeeded(reader.readOptionalAttribute(properties.causal)) &&
                   succeeded(reader.readOptionalAttribute(properties.scale)));

  DictionaryAttr dictionary;
  if (failed(reader.readOptionalAttribute(dictionary)))
    return failure();
  if (!dictionary)
    return success();
  for (NamedAttribute attribute : dictionary)
    if (!llvm::is_contained(getAttributeNames(), attribute.getName()))
      return reader.emitError("fa4.attention has an attribute from a later "
                              "release: ")
             << attribute.getName();
  return setPropertiesFromAttr(properties, dictionary,
                               [&] { return reader.emitError(); });
}

/// Reads `name(%operand)`, any number of times.
static ParseResult
parseKeywords(OpAsmParser &parser,
              SmallVectorImpl<OpAsmParser::UnresolvedOperand> &operands,
              ArrayAttr &keywords) {
  SmallVector<StringRef> names;
  for (StringRef name; succeeded(parser.parseOptionalKeyword(&name));) {
    names.push_back(name);
    if (parser.parseLParen() || parser.parseOperand(operands.emplace_back()) ||
        parser.parseRParen())
      return failure();
  }
  if (!names.empty())
    keywords = parser.getBuilder().getStrArrayAttr(names);
  return success();
}

static void printKeywords(OpAsmPrinter &printer, Operation *,
                          OperandRange operands, ArrayAttr keywords) {
  for (auto [index, operand] : llvm::enumerate(operands))
    printer << ' ' << cast<StringAttr>(keywords[index]).getValue() << '('
            << operand << ')';
}

#define GET_OP_CLASSES
#include "fa4/Dialect/FA4/IR/FA4Ops.cpp.inc"

// Registers the public dialect's ops and interfaces.

#include "fa4/Dialect/FA4/IR/FA4.h"

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/IR/Builders.h"
#include "mlir/Transforms/InliningUtils.h"

using namespace mlir;
using namespace mlir::fa4;

/// Raise this when an op's operands or properties change their meaning, and
/// bring older IR up to date in `upgradeFromVersion`.
static constexpr uint64_t kBytecodeVersion = 3;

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

/// Properties are stored as a dictionary, so that a new attribute needs no new
/// version.
static void writeDictionary(DialectBytecodeWriter &writer, Operation *op) {
  writer.writeOptionalAttribute(op->getPropertiesAsAttribute());
}

template <typename Op>
static LogicalResult readDictionary(DialectBytecodeReader &reader,
                                    OperationState &state) {
  auto &properties = state.getOrAddProperties<typename Op::Properties>();
  DictionaryAttr dictionary;
  if (failed(reader.readOptionalAttribute(dictionary)))
    return failure();
  if (!dictionary)
    return success();
  for (NamedAttribute attribute : dictionary)
    if (!llvm::is_contained(Op::getAttributeNames(), attribute.getName()))
      return reader.emitError(Op::getOperationName())
             << " has an attribute from a later release: "
             << attribute.getName();
  return Op::setPropertiesFromAttr(properties, dictionary,
                                   [&] { return reader.emitError(); });
}

void AttentionOp::writeProperties(DialectBytecodeWriter &writer) {
  writeDictionary(writer, *this);
}

LogicalResult AttentionOp::readProperties(DialectBytecodeReader &reader,
                                          OperationState &state) {
  FailureOr<const DialectVersion *> version =
      reader.getDialectVersion<FA4Dialect>();
  if (succeeded(version) &&
      static_cast<const FA4Version *>(*version)->number >= 2)
    return readDictionary<AttentionOp>(reader, state);
  Properties &properties = state.getOrAddProperties<Properties>();
  return success(succeeded(reader.readOptionalAttribute(properties.causal)) &&
                 succeeded(reader.readOptionalAttribute(properties.scale)));
}

void DequantizeOp::writeProperties(DialectBytecodeWriter &writer) {
  writeDictionary(writer, *this);
}

LogicalResult DequantizeOp::readProperties(DialectBytecodeReader &reader,
                                           OperationState &state) {
  return readDictionary<DequantizeOp>(reader, state);
}

void AppendOp::writeProperties(DialectBytecodeWriter &writer) {
  writeDictionary(writer, *this);
}

LogicalResult AppendOp::readProperties(DialectBytecodeReader &reader,
                                       OperationState &state) {
  return readDictionary<AppendOp>(reader, state);
}

void AttentionBackwardOp::writeProperties(DialectBytecodeWriter &writer) {
  writeDictionary(writer, *this);
}

LogicalResult AttentionBackwardOp::readProperties(DialectBytecodeReader &reader,
                                                  OperationState &state) {
  return readDictionary<AttentionBackwardOp>(reader, state);
}

void ClassifyOp::writeProperties(DialectBytecodeWriter &writer) {
  writeDictionary(writer, *this);
}

LogicalResult ClassifyOp::readProperties(DialectBytecodeReader &reader,
                                         OperationState &state) {
  return readDictionary<ClassifyOp>(reader, state);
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

/// Reads `score_mod(arguments) { ... }`, and the same for `mask_mod`.
static ParseResult
parseFunctions(OpAsmParser &parser,
               SmallVectorImpl<std::unique_ptr<Region>> &regions) {
  StringRef name;
  while (succeeded(
      parser.parseOptionalKeyword(&name, {"score_mod", "mask_mod"}))) {
    SMLoc loc = parser.getCurrentLocation();
    SmallVector<OpAsmParser::Argument> arguments;
    if (parser.parseArgumentList(arguments, AsmParser::Delimiter::Paren,
                                 /*allowType=*/true))
      return failure();
    size_t expected = ScalarFunction::kIndices + (name == "score_mod" ? 1 : 0);
    if (arguments.size() != expected)
      return parser.emitError(loc, "expected ")
             << expected << " arguments of " << name << ", but got "
             << arguments.size();
    if (parser.parseRegion(*regions.emplace_back(std::make_unique<Region>()),
                           arguments))
      return failure();
  }
  return success();
}

static void printFunctions(OpAsmPrinter &printer, Operation *,
                           MutableArrayRef<Region> regions) {
  for (Region &region : regions) {
    printer << ' ' << ScalarFunction(&region.front()).getName() << '(';
    llvm::interleaveComma(
        region.getArguments(), printer,
        [&](BlockArgument argument) { printer.printRegionArgument(argument); });
    printer << ") ";
    printer.printRegion(region, /*printEntryBlockArgs=*/false);
  }
}

#define GET_OP_CLASSES
#include "fa4/Dialect/FA4/IR/FA4Ops.cpp.inc"

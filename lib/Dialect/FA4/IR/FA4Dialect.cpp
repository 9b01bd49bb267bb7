// Registers the public dialect's ops and interfaces.

#include "fa4/Dialect/FA4/IR/FA4.h"

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/IR/Builders.h"
#include "mlir/Transforms/InliningUtils.h"

using namespace mlir;
using namespace mlir::fa4;

/// Raise this when an op's operands or properties change, and bring older IR
/// up to date in `upgradeFromVersion`.
static constexpr uint64_t kBytecodeVersion = 1;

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
    ArrayRef<StringAttr> known = op->getName().getAttributeNames();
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

#define GET_OP_CLASSES
#include "fa4/Dialect/FA4/IR/FA4Ops.cpp.inc"

// Registers the public dialect's ops and interfaces.

#include "fa4/Dialect/FA4/IR/FA4.h"

#include "Bytecode.h"
#include "mlir/IR/Builders.h"
#include "mlir/Transforms/InliningUtils.h"

using namespace mlir;
using namespace mlir::fa4;

namespace {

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
  addInterfaces<BytecodeInterface, FA4InlinerInterface>();
}

LogicalResult fa4::verifyKnownAttributes(Operation *op) {
  for (NamedAttribute attribute : op->getDiscardableAttrs()) {
    StringRef name = attribute.getName();
    if (name.contains('.'))
      continue;
    InFlightDiagnostic diag = op->emitOpError("expected ");
    auto known = llvm::filter_to_vector(
        op->getName().getAttributeNames(), [](StringAttr own) {
          return own != "keywords" && own != "operandSegmentSizes";
        });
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
#include "fa4/Dialect/FA4/IR/FA4Enums.cpp.inc"

void DequantizeOp::writeProperties(DialectBytecodeWriter &writer) {
  writeStoredProperties(writer, *this, /*keywords=*/nullptr);
}

LogicalResult DequantizeOp::readProperties(DialectBytecodeReader &reader,
                                           OperationState &state) {
  return readStoredProperties<DequantizeOp>(reader, state);
}

#define GET_OP_CLASSES
#include "fa4/Dialect/FA4/IR/FA4Ops.cpp.inc"

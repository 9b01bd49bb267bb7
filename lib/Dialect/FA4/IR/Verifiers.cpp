#include "Verifiers.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;
using namespace mlir::fa4;

NamedTensor NamedTensor::perHead(StringRef name, Value value, StringRef heads) {
  NamedTensor tensor{name, value, {"batch", heads, "dim"}};
  if (value && tensor.getShape().size() == 2)
    tensor.axes.erase(tensor.axes.begin());
  return tensor;
}

NamedTensor NamedTensor::packedIf(bool isPacked) const {
  NamedTensor tensor = *this;
  if (isPacked)
    llvm::erase(tensor.axes, "batch");
  return tensor;
}

static LogicalResult verifyRank(Operation *op, const NamedTensor &tensor) {
  if (tensor.getShape().size() == tensor.axes.size())
    return success();
  return op->emitOpError() << "expected " << tensor.name << " to be ["
                           << llvm::join(tensor.axes, ", ")
                           << "], but got rank " << tensor.getShape().size();
}

/// Checks what one axis may hold, whatever the other tensors are.
static LogicalResult verifyAxis(Operation *op, const NamedTensor &tensor,
                                StringRef axis, int64_t size) {
  bool isHeads = axis.ends_with("heads"), isDim = axis.starts_with("dim");
  if (!isHeads && !isDim)
    return success();
  auto expected = [&] {
    return op->emitOpError()
           << "expected " << axis << " of " << tensor.name << " to be ";
  };
  if (ShapedType::isDynamic(size))
    return expected() << "static, but got ?";
  if (size == 0)
    return expected() << "positive, but got 0";
  if (isDim && (size % kHeadDimMultiple != 0 || size > kMaxHeadDim))
    return expected() << "a multiple of " << kHeadDimMultiple << " up to "
                      << kMaxHeadDim << ", but got " << size;
  return success();
}

LogicalResult fa4::verifyAgreement(Operation *op,
                                   ArrayRef<NamedTensor> tensors) {
  // The first static size of each axis, and the tensor that has it.
  llvm::StringMap<std::pair<int64_t, StringRef>> known;
  for (const NamedTensor &tensor : tensors) {
    if (!tensor.value)
      continue;
    if (failed(verifyRank(op, tensor)))
      return failure();
    for (auto [axis, size] : llvm::zip_equal(tensor.axes, tensor.getShape())) {
      if (ShapedType::isDynamic(size))
        continue;
      StringRef base = axis;
      int64_t extra = base.consume_back(" + 1") ? 1 : 0;
      auto expect = [&, axis = axis] {
        return op->emitOpError()
               << "expected " << axis << " of " << tensor.name << " to be ";
      };
      if (size < extra)
        return expect() << "positive, but got 0";
      auto [expected, owner] =
          known.try_emplace(base, size - extra, tensor.name).first->second;
      if (size != expected + extra)
        return expect() << expected + extra << " as in " << owner
                        << ", but got " << size;
    }
  }
  return success();
}

LogicalResult fa4::verifyShapes(Operation *op, ArrayRef<NamedTensor> tensors) {
  for (const NamedTensor &tensor : tensors) {
    if (!tensor.value)
      continue;
    if (failed(verifyRank(op, tensor)))
      return failure();
    for (auto [axis, size] : llvm::zip_equal(tensor.axes, tensor.getShape()))
      if (failed(verifyAxis(op, tensor, axis, size)))
        return failure();
  }
  return verifyAgreement(op, tensors);
}

static LogicalResult verifyElement(Operation *op, const Keyword &keyword,
                                   Value operand) {
  Builder b(op->getContext());
  Type actual = getElementTypeOrSelf(operand);
  Type expected =
      keyword.element == Keyword::I32 ? Type(b.getI32Type()) : b.getF32Type();
  if (keyword.element == Keyword::Any || actual == expected)
    return success();
  return op->emitOpError() << "expected " << keyword.name << " to hold "
                           << expected << ", but got " << actual;
}

LogicalResult fa4::verifyKeywords(Operation *op, ArrayAttr keywords,
                                  ValueRange extras, ArrayRef<Keyword> known) {
  ArrayRef<Attribute> names =
      keywords ? keywords.getValue() : ArrayRef<Attribute>();
  if (names.size() != extras.size())
    return op->emitOpError("expected a keyword for each of ")
           << extras.size() << " further operands, but got " << names.size();
  for (auto [name, operand] : llvm::zip(names, extras)) {
    StringRef text = cast<StringAttr>(name);
    const Keyword *keyword = llvm::find_if(
        known, [&](const Keyword &own) { return own.name == text; });
    if (keyword == known.end()) {
      InFlightDiagnostic diag = op->emitOpError("expected the keyword ");
      llvm::interleaveComma(known.drop_back(), diag,
                            [&](const Keyword &own) { diag << own.name; });
      return diag << (known.size() > 1 ? " or " : "") << known.back().name
                  << ", but got " << name;
    }
    if (llvm::count(names, name) > 1)
      return op->emitOpError("expected the keyword ") << name << " only once";
    if (failed(verifyElement(op, *keyword, operand)))
      return failure();
  }
  return success();
}

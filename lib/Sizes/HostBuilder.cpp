#include "fa4/Sizes/HostBuilder.h"

#include "fa4/Dialect/Host/IR/Host.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fa4;

Size HostBuilder::size(Value tensor, int64_t axis, const Twine &name) {
  return {createOrFold<tensor::DimOp>(tensor, axis), name.str()};
}

static std::string nameAxis(StringRef tensor, int64_t axis) {
  return ("axis " + Twine(axis) + " of " + tensor).str();
}

SmallVector<Size> HostBuilder::getOuterSizes(Value tensor, StringRef name) {
  return llvm::map_to_vector(
      llvm::seq(cast<ShapedType>(tensor.getType()).getRank() - 1),
      [&](int64_t axis) { return size(tensor, axis, nameAxis(name, axis)); });
}

void HostBuilder::require(const Size &actual, const Size &expected) {
  if (!isEqualConstantIntOrValue(actual.value, expected.value))
    host::RequireEqualOp::create(*this, actual.value, expected.value,
                                 actual.name, expected.name);
}

void HostBuilder::require(Value tensor, StringRef name,
                          ArrayRef<Size> leading) {
  for (int64_t axis : llvm::seq<int64_t>(leading.size()))
    require(size(tensor, axis, nameAxis(name, axis)), leading[axis]);
}

void HostBuilder::require(RankedTensorType type, StringRef name,
                          ArrayRef<Size> leading) {
  for (int64_t axis : llvm::seq<int64_t>(leading.size()))
    if (!type.isDynamicDim(axis))
      require(leading[axis],
              {index(type.getDimSize(axis)), nameAxis(name, axis)});
}

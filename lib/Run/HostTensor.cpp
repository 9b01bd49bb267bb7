// A dense tensor in host memory.

#include "HostTensor.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::fa4;

std::string fa4::describeShape(ArrayRef<int64_t> shape) {
  auto extents = llvm::map_range(shape, [](int64_t extent) {
    return ShapedType::isDynamic(extent) ? "?" : std::to_string(extent);
  });
  return "[" + llvm::join(extents, ", ") + "]";
}

llvm::Expected<HostTensor> HostTensor::allocate(Type element,
                                                ArrayRef<int64_t> shape) {
  HostTensor tensor;
  tensor.element = element;
  tensor.shape.assign(shape);
  size_t bytes = tensor.getElementBytes();
  for (int64_t extent : shape)
    bytes = llvm::SaturatingMultiply<size_t>(bytes, extent);
  tensor.storage = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(bytes);
  if (!tensor.storage)
    return makeError("no memory for a tensor of shape {0}",
                     describeShape(shape));
  return tensor;
}

size_t HostTensor::getElementBytes() const {
  return llvm::divideCeil(element.getIntOrFloatBitWidth(), 8);
}

double HostTensor::get(size_t index) const {
  uint64_t bits = 0;
  size_t bytes = getElementBytes();
  std::memcpy(&bits, &getBytes()[index * bytes], bytes);
  return APFloat(cast<FloatType>(element).getFloatSemantics(),
                 APInt(8 * bytes, bits))
      .convertToDouble();
}

void HostTensor::set(size_t index, double value) {
  APFloat rounded(value);
  bool losesInfo;
  rounded.convert(cast<FloatType>(element).getFloatSemantics(),
                  APFloat::rmNearestTiesToEven, &losesInfo);
  uint64_t bits = rounded.bitcastToAPInt().getZExtValue();
  size_t bytes = getElementBytes();
  std::memcpy(&getBytes()[index * bytes], &bits, bytes);
}

// A dense tensor in host memory, laid out as on the device.

#ifndef FA4_LIB_RUN_HOSTTENSOR_H
#define FA4_LIB_RUN_HOSTTENSOR_H

#include "mlir/IR/BuiltinTypes.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::fa4 {

template <typename... Args>
llvm::Error makeError(const char *format, Args &&...args) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Args>(args)...).str());
}

/// "[2, ?, 128]".
std::string describeShape(ArrayRef<int64_t> shape);

class HostTensor {
public:
  /// `shape` counts stored elements, which for FP4 are bytes of two codes.
  static llvm::Expected<HostTensor> allocate(Type element,
                                             ArrayRef<int64_t> shape);

  Type getElementType() const { return element; }
  ArrayRef<int64_t> getShape() const { return shape; }
  size_t getElementBytes() const;
  size_t getNumElements() const {
    return getBytes().size() / getElementBytes();
  }
  MutableArrayRef<char> getBytes() const { return storage->getBuffer(); }

  /// Reads and writes floats of 8 bits or more, rounding to nearest.
  double get(size_t index) const;
  void set(size_t index, double value);

private:
  Type element;
  SmallVector<int64_t> shape;
  std::unique_ptr<llvm::WritableMemoryBuffer> storage;
};

} // namespace mlir::fa4

#endif // FA4_LIB_RUN_HOSTTENSOR_H

// The DLTensor of each tensor of an entry point.

#ifndef FA4_LIB_CONVERSION_HOSTTOLLVM_DESCRIPTORS_H
#define FA4_LIB_CONVERSION_HOSTTOLLVM_DESCRIPTORS_H

#include "EntryBuilder.h"
#include "fa4/Dialect/FA4/Analysis/Views.h"

namespace mlir::fa4 {

/// A DLTensor, and what errors call it.
struct Descriptor {
  Value pointer;
  std::string label;
};

class Descriptors {
public:
  explicit Descriptors(EntryBuilder &b) : b(b) {}

  void bind(Value tensor, Descriptor descriptor);

  /// Puts `result`, and the tensors that it is a view of or is made of, in the
  /// memory of an output.
  void place(Value result, Descriptor output);

  /// Builds that of a view or a constant when it is first asked for.
  Descriptor get(Value tensor);

  /// The first to have been bound, which tells the device.
  Value getFirst() const { return first; }

private:
  Descriptor derive(const View &view);
  Descriptor embed(Value constant);
  /// Each gives a descriptor of `tensor` that is a view of `source`.
  Descriptor reshape(Value tensor, const Descriptor &source, Location loc);
  Descriptor transpose(Value tensor, const Descriptor &source,
                       ArrayRef<int64_t> axes, Location loc);
  Descriptor slice(Value tensor, const Descriptor &source,
                   OffsetSizeAndStrideOpInterface op, ArrayRef<int64_t> axes);
  Descriptor select(const Descriptor &source, ValueRange ranges,
                    ArrayRef<int64_t> axes, Location loc);

  EntryBuilder &b;
  DenseMap<Value, Descriptor> known;
  Value first;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_HOSTTOLLVM_DESCRIPTORS_H

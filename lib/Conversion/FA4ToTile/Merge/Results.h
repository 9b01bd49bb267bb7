// The results of an attention, which several kernels may each write a part of.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_MERGE_RESULTS_H
#define FA4_LIB_CONVERSION_FA4TOTILE_MERGE_RESULTS_H

#include "Kernel/Launch.h"

namespace mlir::fa4 {

/// An output, and tensors of the LSE's shape.
class Results {
public:
  /// `tokens` has the sizes of the output's axes before its heads.
  Results(TypeRange types, ArrayRef<Size> tokens)
      : types(types), tokens(tokens) {}

  /// Makes them outputs of `launch`, and gives its views.
  SmallVector<Value> addViews(Launch &launch) const;
  /// Takes what a launch has made of them from the front of `launched`.
  void update(ValueRange &launched);

  SmallVector<Type> types;
  SmallVector<Size> tokens;
  /// Empty until a launch has written any.
  SmallVector<Value> tensors;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_MERGE_RESULTS_H

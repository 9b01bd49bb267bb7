// Reads tokens through an `fa4.rotate`, in its own kernel or in that of a user.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_STREAMING_ROTATION_H
#define FA4_LIB_CONVERSION_FA4TOTILE_STREAMING_ROTATION_H

#include "Streaming/Runs.h"
#include "fa4/Dialect/FA4/IR/FA4.h"

namespace mlir::fa4 {

class Rotation {
public:
  /// Adds the op's operands as inputs, and the checks of their sizes.
  Rotation(Launch &launch, RotateOp op);

  /// The op's result, in runs of `columns`.
  Value gather(ScalarBuilder &b, Runs &runs, int64_t columns);

  /// The kernel's view of the tokens.
  Value source;

private:
  /// The f32 result at `at`, for a token of this position.
  Value rotate(ScalarBuilder &b, SmallVector<Value> at, Value position);

  RotateOp op;
  Value cos, sin, positions;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_STREAMING_ROTATION_H

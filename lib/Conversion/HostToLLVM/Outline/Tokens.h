// Orders our ops among the host compiler's work on the device.

#ifndef FA4_LIB_CONVERSION_HOSTTOLLVM_OUTLINE_TOKENS_H
#define FA4_LIB_CONVERSION_HOSTTOLLVM_OUTLINE_TOKENS_H

#include "mlir/IR/Builders.h"

namespace mlir::fa4 {

/// On an argument of a function, says that its fa4 ops go on that stream.
constexpr StringLiteral kStreamAttrName = "fa4.stream";

/// Gives tokens to `ours`, which are the ops of `function` that have none.
/// Where the function has no tokens at all, an `fa4.on_buffers` is left to
/// wait.
LogicalResult threadTokens(Operation *function,
                           const DenseSet<Operation *> &ours);

/// A token that follows all of `tokens`, or else a new stream.
Value joinTokens(ImplicitLocOpBuilder &b, ValueRange tokens);

/// Makes the host wait for `tokens`.
void awaitTokens(ImplicitLocOpBuilder &b, ValueRange tokens);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_HOSTTOLLVM_OUTLINE_TOKENS_H

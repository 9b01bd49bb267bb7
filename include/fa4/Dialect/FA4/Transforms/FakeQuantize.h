// The arithmetic of `fa4.fake_quantize` that its kernel and the reference
// share.

#ifndef FA4_DIALECT_FA4_TRANSFORMS_FAKEQUANTIZE_H
#define FA4_DIALECT_FA4_TRANSFORMS_FAKEQUANTIZE_H

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "fa4/Support/ScalarBuilder.h"

namespace mlir::fa4 {

/// The global scale of a group whose largest finite magnitude is `largest`.
Value findGroupScale(ScalarBuilder &b, Value largest, const FormatInfo &format);

/// Limits an f32 to the finite range of `type`. NaN stays.
Value saturate(ScalarBuilder &b, Value x, Type type);

} // namespace mlir::fa4

#endif // FA4_DIALECT_FA4_TRANSFORMS_FAKEQUANTIZE_H

// What a `score_mod` or a `mask_mod` computes, in the reference.

#ifndef FA4_LIB_DIALECT_FA4_TRANSFORMS_INLINEFUNCTION_H
#define FA4_LIB_DIALECT_FA4_TRANSFORMS_INLINEFUNCTION_H

#include "ReferenceBuilder.h"
#include "fa4/Dialect/FA4/IR/ScalarFunction.h"

namespace mlir::fa4 {

/// Builds `wanted`, a value of `function`, for `arguments`. Whatever those are,
/// it reads no element that does not exist, and never traps.
Value inlineFunction(ReferenceBuilder &b, ScalarFunction function, Value wanted,
                     ValueRange arguments, Value queryOffset);

} // namespace mlir::fa4

#endif // FA4_LIB_DIALECT_FA4_TRANSFORMS_INLINEFUNCTION_H

// FP4 and FP8 in integer and f32 arithmetic, which every CPU has.

#ifndef FA4_LIB_DIALECT_FA4_TRANSFORMS_NARROWFLOATS_H
#define FA4_LIB_DIALECT_FA4_TRANSFORMS_NARROWFLOATS_H

#include "ReferenceBuilder.h"

namespace mlir::fa4 {

/// The bits of a narrow integer or float in an i32, and back.
Value getBits(ReferenceBuilder &b, Value value);
Value fromBits(ReferenceBuilder &b, Value bits, Type type);

/// The low bits of `bits`, read as `type`, in an f32.
Value decode(ReferenceBuilder &b, Value bits, Type type);

/// The bits of an f32 that is rounded to `type`, saturating. E8M0 rounds up
/// and the others to nearest even. E2M1 turns NaN into 6.
Value encode(ReferenceBuilder &b, Value value, Type type);

} // namespace mlir::fa4

#endif // FA4_LIB_DIALECT_FA4_TRANSFORMS_NARROWFLOATS_H

// The low-precision number formats.

#ifndef FA4_DIALECT_FA4_IR_FORMATS_H
#define FA4_DIALECT_FA4_IR_FORMATS_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpImplementation.h"

#include "fa4/Dialect/FA4/IR/FA4Enums.h.inc"

namespace mlir::fa4 {

/// The limits of a head's dim, in any format.
constexpr int64_t kMaxHeadDim = 256, kHeadDimMultiple = 8;

/// Kernels need a quantized axis to be a multiple of this.
constexpr int64_t kQuantizedDimMultiple = 32;

/// How many tokens mix their scales in the interleaved layout.
constexpr int64_t kInterleavedTokens = 4;

/// For diagnostics.
constexpr StringLiteral kFormatNames = "nvfp4, mxfp4, mxfp8 or fp8";

struct FormatInfo {
  QuantFormat format;
  StringLiteral name;
  int64_t codeBits;
  /// How many values share a scale, or 0 if there are no block scales.
  int64_t block;
  float largestCode;
  /// The default global scale is the largest magnitude over this, or 1 if this
  /// is 0.
  float range;

  Type getCodeType(MLIRContext *context) const;
  /// Null if there are no block scales.
  Type getScaleType(MLIRContext *context) const;
};

const FormatInfo &getInfo(QuantFormat format);

/// Null if there is no such format. `scale` may be null, and a `code` of i8
/// stands for two FP4 codes.
const FormatInfo *lookupFormat(Type code, Type scale);

} // namespace mlir::fa4

#endif // FA4_DIALECT_FA4_IR_FORMATS_H

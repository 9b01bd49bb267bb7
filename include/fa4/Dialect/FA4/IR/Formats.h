// The low-precision number formats.

#ifndef FA4_DIALECT_FA4_IR_FORMATS_H
#define FA4_DIALECT_FA4_IR_FORMATS_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpImplementation.h"

#include "fa4/Dialect/FA4/IR/FA4Enums.h.inc"

namespace mlir::fa4 {

/// The limits of a head's dim, in any format.
constexpr int64_t kMaxHeadDim = 576, kMaxValueDim = 512, kHeadDimMultiple = 8;
/// Wider heads have kernels of their own.
constexpr int64_t kMaxNarrowDim = 256;
/// The most channels of a `key_tail`.
constexpr int64_t kMaxTailDim = 64;

/// Kernels need a quantized axis to be a multiple of this.
constexpr int64_t kQuantizedDimMultiple = 32;

/// How many tokens mix their scales in the interleaved layout.
constexpr int64_t kInterleavedTokens = 4;

/// For diagnostics.
constexpr StringLiteral kFormatNames =
    "nvfp4, mxfp4, mxfp8, fp8, fp8_e5m2 or fp8_block";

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

  bool hasF32Scales() const { return format == QuantFormat::FP8Block; }
  /// What a quantized axis must be a multiple of.
  int64_t getDimMultiple() const {
    return std::max(block, kQuantizedDimMultiple);
  }
  Type getCodeType(MLIRContext *context) const;
  /// Null if there are no block scales.
  Type getScaleType(MLIRContext *context) const;

  /// A search tries the scales from the first to the second of these steps
  /// away from the usual one. Twice the usual scale has no code that it lacks.
  std::pair<int, int> getSearchedSteps() const {
    return format == QuantFormat::NVFP4 ? std::pair(-3, 7) : std::pair(-1, -1);
  }
  /// The bits of the largest finite block scale.
  int getLargestScaleBits() const {
    return format == QuantFormat::NVFP4 ? 0x7E : 0xFE;
  }
};

const FormatInfo &getInfo(QuantFormat format);

/// Null if there is no such format. `scale` may be null, and a `code` of i8
/// stands for two FP4 codes.
const FormatInfo *lookupFormat(Type code, Type scale);

/// For each axis of a global scale, the axis of the values that it follows.
/// `values` may be codes. It is empty if they can have no such scale.
ArrayRef<unsigned> getScaledAxes(Value globalScale, Value values);

inline bool isScalePerToken(Value globalScale, Value values) {
  return getScaledAxes(globalScale, values).size() > 1 &&
         cast<ShapedType>(globalScale.getType()).getRank() + 1 ==
             cast<ShapedType>(values.getType()).getRank();
}

} // namespace mlir::fa4

#endif // FA4_DIALECT_FA4_IR_FORMATS_H

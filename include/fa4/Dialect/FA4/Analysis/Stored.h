// Q, K or V as it lies in memory: 16-bit values, or codes with their scales.

#ifndef FA4_DIALECT_FA4_ANALYSIS_STORED_H
#define FA4_DIALECT_FA4_ANALYSIS_STORED_H

#include "fa4/Dialect/FA4/IR/FA4.h"

namespace mlir::fa4 {

struct Stored {
  /// `parts` is a 16-bit tensor, perhaps with a global scale, or the operands
  /// of a `fa4.dequantize`.
  Stored(ValueRange parts, bool isInterleaved);

  /// Looks through the `fa4.dequantize` that gives `operand`, if there is one.
  static Stored behind(Value operand);

  RankedTensorType getType() const {
    return cast<RankedTensorType>(data.getType());
  }
  int64_t getHeads() const { return getType().getShape().end()[-2]; }
  int64_t getDim() const;
  /// The bytes of one token and head, with its scales.
  int64_t countRowBytes() const;

  bool isFp8() const { return format && format->format == QuantFormat::FP8; }
  bool hasF32Scales() const { return format && format->hasF32Scales(); }
  bool isMx() const { return format && format->block == 32; }
  bool hasScalePerHead() const {
    return globalScale &&
           cast<ShapedType>(globalScale.getType()).getRank() != 0;
  }

  bool hasScalePerToken() const {
    return globalScale && isScalePerToken(globalScale, data);
  }

  /// Null for 16-bit values, which have no block scales.
  const FormatInfo *format = nullptr;
  Value data, scales, globalScale;
  bool isInterleaved;
  /// How many of the first channels count, if not all do.
  std::optional<int64_t> channels;
};

} // namespace mlir::fa4

#endif // FA4_DIALECT_FA4_ANALYSIS_STORED_H

// Makes floats of one word of codes at a time.

#ifndef FA4_LIB_CONVERSION_PIPETONVGPU_REGISTERS_WIDENER_H
#define FA4_LIB_CONVERSION_PIPETONVGPU_REGISTERS_WIDENER_H

#include "Emitter/Emitter.h"

namespace mlir::fa4::pipe {

class Widener {
public:
  /// The operands and the result's element are those of `fa4_tile.dequantize`.
  Widener(Emitter &e, Value codes, Value scales, Value factor, Type element);

  /// Where in the fragment a word's codes come from. Those that become the low
  /// and the high halves of pairs may be from different rows.
  struct Origin {
    int64_t lowRow, highRow, column;
  };

  /// Pairs of adjacent codes, or single f32 values.
  Registers widen(Value word, Origin origin);

  /// For FP4: pairs of codes j and j + 4, which takes fewer instructions.
  Registers widenHalves(Value word, Origin origin);

  /// Decodes here, and no later, the scales that such a word will need.
  void prepareHalves(Origin origin);

  const bool isFp4;

private:
  /// Pairs of 16-bit floats, each 2^exponent too small.
  struct Unscaled {
    Registers pairs;
    int exponent;
  };

  using Key = std::tuple<int64_t, int64_t, int64_t>;
  Key getKey(Origin origin) const {
    return {origin.lowRow, origin.highRow, origin.column / valuesPerScale};
  }

  Unscaled widenFp4(Value word, bool toBf16);
  double getLargestScale() const;
  Value getScale(int64_t row, int64_t column, double correction);
  Registers scaleInPairs(const Unscaled &unscaled, Origin origin);
  Registers scaleInF32(const Unscaled &unscaled, Origin origin);

  Emitter &e;
  Value scales, factor;
  Type code, element;
  /// How many of a thread's values share each of its scales.
  int64_t valuesPerScale = 1;
  DenseMap<Key, Registers> pairFactors;
  DenseMap<std::pair<int64_t, int64_t>, Value> decodedScales;
};

} // namespace mlir::fa4::pipe

#endif // FA4_LIB_CONVERSION_PIPETONVGPU_REGISTERS_WIDENER_H

// Dropout on a tile of a softmax's weights.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_SOFTMAX_DROPOUT_H
#define FA4_LIB_CONVERSION_FA4TOTILE_SOFTMAX_DROPOUT_H

#include "fa4/Dialect/Tile/IR/Tile.h"
#include "fa4/Support/Dropout.h"

namespace mlir::fa4 {

/// Without a `dropout_p`, it changes nothing.
class Dropout {
public:
  Dropout() = default;
  /// Loads the seed from its view. Both arguments may be null.
  Dropout(ScalarBuilder &b, Value seedView, FloatAttr p);

  /// Which weights a tile has. `rows` is a row vector of indices.
  struct Place {
    Value batch, head, rows, firstColumn;
    bool rowsAreKeys = false;
  };
  /// The dropped weights become zero or, if it `negates`, change their sign.
  Value apply(ScalarBuilder &b, Value weights, const Place &place,
              bool negates = false) const;

  explicit operator bool() const { return rate.has_value(); }
  /// What the others are yet to be multiplied by.
  double getScale() const { return rate ? rate->scale : 1; }

private:
  Value seed;
  std::optional<DropoutRate> rate;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_SOFTMAX_DROPOUT_H

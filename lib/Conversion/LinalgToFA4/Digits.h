// Symbolic indices that survive reshapes.

#ifndef FA4_LIB_CONVERSION_LINALGTOFA4_DIGITS_H
#define FA4_LIB_CONVERSION_LINALGTOFA4_DIGITS_H

#include "mlir/IR/Builders.h"

#include <deque>

namespace mlir::fa4::raising {

/// A counter that takes every value below its size, which may be dynamic.
struct Digit {
  int64_t size;
  /// Set once a reshape has shown it to be two digits.
  Digit *outer = nullptr, *inner = nullptr;
};

/// A mixed-radix number, most significant digit first. An axis of size 1 needs
/// none. Digits may be split at any time, so flatten one before looking inside.
using Index = SmallVector<Digit *, 2>;

Index flatten(ArrayRef<Digit *> index);
Index join(ArrayRef<Index> indices);
int64_t getSize(ArrayRef<Digit *> index);
bool isSame(ArrayRef<Index> x, ArrayRef<Index> y);

/// The digits of `index` that are, or are not, in `other`.
Index intersect(ArrayRef<Digit *> index, ArrayRef<Digit *> other);
Index subtract(ArrayRef<Digit *> index, ArrayRef<Digit *> other);

/// Whether no digit but the first is dynamic, so that each has a static weight.
bool hasStaticWeights(ArrayRef<Digit *> index);

class Digits {
public:
  Index count(int64_t size);

  /// The indices into axes of `sizes` that were collapsed into that of `index`.
  /// None if they would share a digit.
  std::optional<SmallVector<Index>> split(ArrayRef<Digit *> index,
                                          ArrayRef<int64_t> sizes);

private:
  enum class End : uint8_t { Outer, Inner };
  std::optional<Index> take(Index &rest, int64_t size, End end);

  std::deque<Digit> all;
};

/// Reshapes and transposes `tensor`. Both lists have the same digits, and those
/// of `from` have static weights.
Value rearrange(ImplicitLocOpBuilder &b, Value tensor, ArrayRef<Index> from,
                ArrayRef<Index> to);

} // namespace mlir::fa4::raising

#endif // FA4_LIB_CONVERSION_LINALGTOFA4_DIGITS_H

// The masks that can be taken out of a score.

#ifndef FA4_LIB_CONVERSION_LINALGTOFA4_MASKS_H
#define FA4_LIB_CONVERSION_LINALGTOFA4_MASKS_H

#include "Formula.h"

namespace mlir::fa4::raising {

/// A key is kept where `flag` equals `keeps`.
struct Condition {
  Formula flag;
  bool keeps;
};

/// Keeps `low <= key - query <= high`.
struct Band {
  std::optional<int64_t> low, high;
};

/// Scores that are hidden outside these masks.
struct MaskedScore {
  Formula score;
  std::vector<Condition> conditions;
  Band band;
  /// A `key - query` within the band, from which a window can count. It is 0,
  /// or `keys - queries`.
  int64_t diagonal;
};

/// `isSquare` says that dynamic counts of queries and keys are equal.
MaskedScore separateMasks(const Formula &score, const Index &query,
                          const Index &key, bool isSquare);

} // namespace mlir::fa4::raising

#endif // FA4_LIB_CONVERSION_LINALGTOFA4_MASKS_H

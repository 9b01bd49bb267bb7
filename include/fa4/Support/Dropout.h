// The counter-based generator behind dropout, as `fa4.attention` defines it.

#ifndef FA4_SUPPORT_DROPOUT_H
#define FA4_SUPPORT_DROPOUT_H

#include "fa4/Support/ScalarBuilder.h"

#include <array>

namespace mlir::fa4 {

/// What a `dropout_p` comes to with draws of 16 bits.
struct DropoutRate {
  explicit DropoutRate(FloatAttr p);

  /// A weight stays if its draw is at least this, and is then scaled.
  int32_t threshold;
  double scale;
};

/// The draws of one head of one sequence.
struct DropoutStream {
  /// `seed` is an i32 or an i64.
  static DropoutStream of(ScalarBuilder &b, Value seed, Value batch,
                          Value head);

  /// Queries, or keys, that differ only in this bit share a call. It is how far
  /// apart a thread's rows of an MMA's result are, and so are its columns.
  static constexpr int64_t kPairBit = 8;

  /// A word for `query`, and one for its pair. Each has a half for `key`, and a
  /// half for its pair. Neither index has `kPairBit` set.
  std::array<Value, 2> draw(ScalarBuilder &b, Value query, Value key) const;

  /// Whether one weight stays.
  Value keeps(ScalarBuilder &b, Value query, Value key,
              int32_t threshold) const;

  Value philoxKey, salt;
};

} // namespace mlir::fa4

#endif // FA4_SUPPORT_DROPOUT_H

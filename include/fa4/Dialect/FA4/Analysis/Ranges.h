// The values that each integer of a `score_mod` or a `mask_mod` can take.

#ifndef FA4_DIALECT_FA4_ANALYSIS_RANGES_H
#define FA4_DIALECT_FA4_ANALYSIS_RANGES_H

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "llvm/IR/ConstantRange.h"

namespace mlir::fa4 {

/// The most queries or keys of a sequence whose indices are computed with. It
/// is a little below 2^30, so that `key - query - offset + 1` cannot wrap. The
/// Python tracer has the same limit.
constexpr int64_t kMaxTokens = 1'000'000'000;

/// Signed numbers, in so many bits that no op on them overflows.
using IntRange = llvm::ConstantRange;

IntRange getRange(int64_t low, int64_t high);
inline IntRange getRange(int64_t number) { return getRange(number, number); }

/// Upstream's range analysis takes a division by zero or a wide shift for
/// impossible, and does not say whether an op wraps.
class Ranges {
public:
  explicit Ranges(ScalarFunction function);

  IntRange get(Value integer) const;

  /// Whether the op that gives `integer` is known not to wrap.
  bool isExact(Value integer) const { return exact.contains(integer); }

private:
  /// Of the result before it wraps, if anything is known.
  std::optional<IntRange> infer(Operation *op) const;

  DenseMap<Value, IntRange> ranges;
  DenseSet<Value> exact;
};

/// The value of a constant that fits in 64 bits.
std::optional<int64_t> getSmallConstant(Value integer);

/// If `op` is `x - floordivsi(x, d) * d` for a positive constant `d`, that
/// quotient. This remainder is exact even if the product wraps.
Value matchRemainder(Operation *op);

} // namespace mlir::fa4

#endif // FA4_DIALECT_FA4_ANALYSIS_RANGES_H

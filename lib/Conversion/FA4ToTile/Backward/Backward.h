// The kernels of the backward pass, and what they share.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_BACKWARD_H
#define FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_BACKWARD_H

#include "Sequences/Sequences.h"
#include "fa4/Dialect/FA4/Transforms/Passes.h"
#include "fa4/Schedules/ScheduleSelector.h"
#include "fa4/Sizes/AttentionSizes.h"

namespace mlir::fa4 {

LogicalResult tileBackward(AttentionBackwardOp op,
                           const ScheduleSelector &selector,
                           SymbolTable &kernels);

/// Between the kernels, what belongs to each query lies in tiles of so many, as
/// `numberRowTile` numbers them: `[batch or 1, heads, padded queries]`. No tile
/// then reaches into another sequence.
constexpr int64_t kPaddedRows = 128;

/// How dQ is summed across work items.
enum class DqSums : uint8_t {
  /// It is not: a kernel of its own computes it.
  None,
  /// In f32 `[batch or 1, heads, padded queries, dim]`, or with the last two
  /// exchanged.
  ByQuery,
  ByChannel
};

/// The tensors on the host.
struct Backward {
  AttentionBackwardOp op;
  Differentiated function;
  const AttentionSizes &sizes;
  SymbolTable &kernels;
  DqSums dqSums = DqSums::None;
  /// From `launchPrePass`. The first two are negated, and `lses` are in powers
  /// of two. `sinkTerms` sum to the sinks' gradient. The last two may be null.
  Value lses = nullptr, deltas = nullptr, sinkTerms = nullptr, sums = nullptr;
  /// Also from there: f32 `[batch or 1, heads, 1 + tiles]`, whose element
  /// `1 + t` is nonzero if an LSE of tile `t` is coarse. The very first is
  /// nonzero if any is.
  Value coarse = nullptr;
  /// From `launchStatistics`, and written only if any LSE is coarse. They are
  /// then each query's negated maximum, to be added to its scores ahead of
  /// their factor.
  Value centers = nullptr;
};

/// Reads from the view of `Backward::coarse` whether any LSE is.
Value isAnyCoarse(ScalarBuilder &b, Value coarse);

/// The softmax scale, given the view of `Differentiated::scale`.
Value loadScale(ScalarBuilder &b, const Backward &backward, Value view);

/// The indices, in a padded tensor, of a query of the sequence `batch`.
SmallVector<Value> locatePadded(ScalarBuilder &b, const Span &queries,
                                Value batch, Value head, Value query);

/// Solving or transposing changes a mask, so each kernel has its own copy of
/// the forward op.
OwningOpRef<AttentionOp> copyForward(const Backward &backward);

void launchPrePass(Backward &backward);

/// Recomputes the softmax of each tile that has a coarse LSE, and replaces what
/// `launchPrePass` derived from that.
void launchStatistics(Backward &backward, tile::Schedule schedule);

/// Scales the sums, and rounds them to dQ.
Value launchPostPass(const Backward &backward);

/// Each work item keeps a tile of keys, and visits the queries. The results are
/// dK and dV, and then the updated `sums` of dQ if there are any.
host::LaunchOp launchKeyGradients(const Backward &backward,
                                  tile::Schedule schedule);

/// Each work item keeps a tile of queries, and visits the keys. The results are
/// dQ and, if `scoreSizes` is not empty, each score's gradient by the bias.
host::LaunchOp launchQueryGradients(const Backward &backward,
                                    tile::Schedule schedule,
                                    ArrayRef<Size> scoreSizes = {});

/// Sums f32 `source`, of rank 4 or less, to `type`. `axes` has the axis of
/// `source` for each of that type's, and `sizes` their sizes. Those of static
/// size 1 are summed over, like all that are left out.
Value launchSum(Operation *op, Value source, RankedTensorType type,
                ArrayRef<int64_t> axes, ArrayRef<Size> sizes,
                SymbolTable &kernels);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_BACKWARD_H

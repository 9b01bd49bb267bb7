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

/// How the kernel of dK sums dQ across work items: in f32 `[batch or 1, heads,
/// tiles, queries, dim]`, with tiles as `numberRowTile` numbers them. The last
/// axis is in the order of `fa4_tile.unzip`.
struct DqSums {
  /// The queries of a tile.
  int64_t queries;
  /// Whether the last two axes are exchanged.
  bool isByChannel;
  /// Whether the tiles of keys add in their order.
  bool isOrdered;
};

/// The tensors on the host.
struct Backward {
  AttentionBackwardOp op;
  Differentiated function;
  const AttentionSizes &sizes;
  SymbolTable &kernels;
  /// None if a kernel of its own computes dQ.
  std::optional<DqSums> dqSums = std::nullopt;
  /// From `launchPrePass`. The first two are negated, and `lses` are in powers
  /// of two. `sinkTerms` sum to the sinks' gradient. The last two may be null.
  /// The first two hold nothing past the end of a sequence.
  Value lses = nullptr, deltas = nullptr, sinkTerms = nullptr, sums = nullptr;
  /// Also from there: f32 `[batch or 1, heads, 1 + tiles]`, whose element
  /// `1 + t` is nonzero if an LSE of tile `t` is coarse. The very first is
  /// nonzero if any is.
  Value coarse = nullptr;
  /// From `launchStatistics`, and written only if any LSE is coarse. They are
  /// then each query's negated maximum, to be added to its scores ahead of
  /// their factor.
  Value centers = nullptr;
  /// Null unless the host chooses between two sets of kernels for dQ, dK and
  /// dV. It then says whether to launch the set that is being built.
  Value when = nullptr;
  /// Those three, as the kernels built so far leave them.
  std::array<Value, 3> gradients = {};
};

/// Reads from the view of `Backward::coarse` whether any LSE is.
Value isAnyCoarse(ScalarBuilder &b, Value coarse);

/// The softmax scale, given the view of `Differentiated::scale`.
Value loadScale(ScalarBuilder &b, const Backward &backward, Value view);

/// The sizes of all of a tensor's axes.
SmallVector<Size> getSizes(HostBuilder &host, Value tensor);

/// The indices, in a padded tensor, of a query of the sequence `batch`.
SmallVector<Value> locatePadded(ScalarBuilder &b, const Span &queries,
                                Value batch, Value head, Value query);

/// Solving or transposing changes a mask, so each kernel has its own copy of
/// the forward op.
OwningOpRef<AttentionOp> copyForward(const Backward &backward);

/// A copy whose `mask_mod` takes the key before the query.
OwningOpRef<AttentionOp> copyTransposed(const Backward &backward);

void launchPrePass(Backward &backward);

/// Recomputes the softmax of each tile that has a coarse LSE, and replaces what
/// `launchPrePass` derived from that.
void launchStatistics(Backward &backward, tile::Schedule schedule);

/// Scales the sums, and rounds them to dQ.
Value launchPostPass(const Backward &backward, DqSums layout);

/// Whether one role has both steps, in this order.
bool runsBefore(const tile::Schedule &schedule, StringRef first,
                StringRef second);

/// Each work item keeps a tile of keys, and visits the queries. It gives dK, dV
/// or both to `gradients`, as the schedule has their products.
/// With the product of dQ, it also updates any `sums`.
void launchKeyGradients(Backward &backward, const tile::Schedule &schedule);

/// Each work item keeps a tile of queries, and visits the keys. It gives dQ.
Value launchQueryGradients(const Backward &backward,
                           const tile::Schedule &schedule);

/// For `key_indices`. Each work item keeps some heads of one query, and visits
/// its keys. It gives all three `gradients`.
void launchChosenGradients(Backward &backward, const tile::Schedule &schedule);
/// How many heads of a group such an item has, in a tile of so many `rows`.
int64_t countChosenHeads(AttentionOp forward, int64_t rows);

/// Goes over the scores once more, and gives the gradient of one tensor.
FailureOr<Value> launchLearnedGradient(const Backward &backward,
                                       const Learned &learned,
                                       const tile::Schedule &schedule);

/// Sums f32 `source` to the type and the sizes of `like`. `axes` has, for each
/// of its axes, that of `source`, which may be longer, or none if the size
/// is 1. All other axes are summed over.
Value launchSum(Operation *op, Value source, Value like,
                ArrayRef<std::optional<int64_t>> axes, SymbolTable &kernels);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_BACKWARD_H

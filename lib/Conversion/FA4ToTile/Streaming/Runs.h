// Work items for kernels that stream once through a tensor of any shape.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_STREAMING_RUNS_H
#define FA4_LIB_CONVERSION_FA4TOTILE_STREAMING_RUNS_H

#include "Kernel/Launch.h"

namespace mlir::fa4 {

/// The last axis is cut into runs of channels, and each row of a tile takes one
/// run. Neighbouring threads then touch neighbouring memory, whatever the
/// shape.
class Runs {
public:
  struct Shape {
    /// All axes but the last.
    ArrayRef<Size> outer;
    int64_t runsPerRow;
    /// Whether each work item stays within one sequence and head of
    /// `[batch, tokens, heads]`. Otherwise the whole tensor is one group.
    bool perHead;
  };

  /// `extents` are the kernel's values of `shape.outer`.
  Runs(Launch &launch, const Shape &shape, ArrayRef<Value> extents,
       int64_t rows);

  /// The extents of all axes of `view` but the last.
  static SmallVector<Value> getOuterExtents(ScalarBuilder &b, Value view);

  /// Reads rows of `columns` elements, or writes `tile`, at `indices`. A view
  /// that is read may lack the first of the axes.
  Value gather(StringRef anchor, Value view, int64_t columns,
               ArrayRef<Value> indices, bool aligned = true);
  tile::ScatterOp scatter(StringRef anchor, Value tile, Value view,
                          ArrayRef<Value> indices, bool aligned = true);

  /// The same as `gather`, widened to f32.
  Value gatherValues(StringRef anchor, Value view, int64_t columns,
                     ArrayRef<Value> indices);

  Value widen(Value tile);

  /// The same for one element in each row.
  Value gatherEach(StringRef anchor, Value view, ArrayRef<Value> indices);

  /// The tile of `view`'s elements that stands for a run in each row.
  RankedTensorType getRunType(Value view, int64_t runsPerRow) const;

  /// `index` where `condition` holds, and elsewhere one that is out of range.
  Value keepIf(Value condition, Value index);

  /// The kernel's one loop, which runs `count` times but at least once.
  Value repeat(Value count, Value initial,
               function_ref<Value(Value carried, Value i)> step);
  ValueRange
  repeatAll(Value count, ValueRange initial,
            function_ref<SmallVector<Value>(ValueRange carried, Value i)> step);

  /// The same scalar in each row, or in each element of a tile like `like`.
  Value splat(Value scalar);
  Value splat(Value scalar, Value like);
  /// A tile of f32 zeros.
  Value zeros(int64_t columns);

  /// Launches the kernel, with one role that runs every anchor. The fewer
  /// `registers` it has, the more loads an SM has in flight.
  host::LaunchOp finish(int64_t registers = 128);
  /// `usual` suffices unless runs have very many `columns`.
  static int64_t countRegisters(int64_t columns, int64_t usual) {
    return columns > 64 ? 248 : usual;
  }

  /// A row vector for each axis. The last counts runs.
  SmallVector<Value> indices;
  /// The work item's batch entry and head, if `perHead`.
  SmallVector<Value> group;
  /// The work item's first run in its group. Each group has an item, even if it
  /// has no runs.
  Value first;

  static constexpr int64_t kThreads = 256;

private:
  void countItems(const Shape &shape);

  Launch &launch;
  ScalarBuilder &b;
  int64_t rows;
  Value items;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_STREAMING_RUNS_H

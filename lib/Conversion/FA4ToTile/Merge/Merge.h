// The kernel that combines partial results of attention by their LSE.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_MERGE_MERGE_H
#define FA4_LIB_CONVERSION_FA4TOTILE_MERGE_MERGE_H

#include "Kernel/Launch.h"
#include "fa4/Dialect/FA4/IR/FA4.h"

namespace mlir::fa4 {

/// The tensors on the host.
struct Merging {
  Value outs, lses;
  /// If not null, the parts are the results of `fa4_work.partial_attention`:
  /// `lses` has the maxima, and this the sums. Otherwise they are the operands
  /// of `fa4.merge`.
  Value totals;
  /// How many heads a partial attention has packed.
  int64_t rowsPerQuery = 1;

  /// If not null, the parts are shared out among the sequences by these
  /// lengths.
  Value balancedBy;

  /// `lseType` is null if the LSE is not wanted.
  Type outputType, lseType;
  /// The sizes of the output's axes before its heads.
  SmallVector<Size> tokens;

  /// With `offsets`, the output is varlen but the parts are not, and they hold
  /// only sequences of at most `maxQueries`. The other rows are those of
  /// `begun`. If there is none, they are zeros outside all sequences, and NaN
  /// in longer ones.
  Value offsets;
  int64_t maxQueries = 0;
  ValueRange begun;

  /// May be null. Each head's is one more part, whose output is zero.
  Value sinks;
  /// May be null. It is added to the LSE, times `scale`.
  Value queryTerm;
  float scale = 1;
};

host::LaunchOp launchMerge(Operation *op, const Merging &merging,
                           SymbolTable &kernels);

LogicalResult tileMerge(MergeOp op, SymbolTable &kernels);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_MERGE_MERGE_H

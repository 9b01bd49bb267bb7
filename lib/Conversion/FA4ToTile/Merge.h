// The kernel that combines partial results of attention by their LSE.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_MERGE_H
#define FA4_LIB_CONVERSION_FA4TOTILE_MERGE_H

#include "Launch.h"
#include "fa4/Dialect/FA4/IR/FA4.h"

namespace mlir::fa4 {

/// The tensors on the host.
struct Merging {
  Value outs, lses;
  /// If not null, a part's LSE is `lses + log(totals)`.
  Value totals;
  /// If not 0, the parts are those of `AttentionViews`, with so many rows for
  /// each query. Otherwise they are those of `fa4.merge`.
  int64_t rowsPerQuery = 0;

  /// If not null, the parts were dealt to the sequences by these lengths.
  Value dealtBy;

  /// `lseType` is null if the LSE is not wanted.
  Type outputType, lseType;
  /// The sizes of the output's axes before its heads.
  SmallVector<Size> tokens;

  /// With `offsets`, the output is packed but the parts are not, and they hold
  /// only sequences of at most `fewQueries`. The other rows are those of
  /// `begun`. If there is none, they are zeros outside all sequences, and NaN
  /// in longer ones.
  Value offsets;
  int64_t fewQueries = 0;
  ValueRange begun;

  /// May be null. It is added to the LSE, times `scale`.
  Value queryTerm;
  float scale = 1;
};

host::LaunchOp launchMerge(Operation *op, const Merging &merging,
                           SymbolTable &kernels);

LogicalResult tileMerge(MergeOp op, SymbolTable &kernels);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_MERGE_H

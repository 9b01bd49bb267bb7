// Makes varlen offsets safe to search. A buffer that a CUDA graph reads often
// ends in zeros or in stale values, so each offset counts as at least those
// before it.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_SEQUENCES_OFFSETS_H
#define FA4_LIB_CONVERSION_FA4TOTILE_SEQUENCES_OFFSETS_H

#include "Kernel/Threads.h"

namespace mlir::fa4 {

/// The running maximum of the offsets that adjacent threads hold.
struct OrderedOffsets {
  /// `earlier` is the maximum of all blocks before these threads'.
  OrderedOffsets(ScalarBuilder &b, Threads &threads, Value offset,
                 Value earlier);

  /// Up to the thread before, up to this one, and up to the last.
  Value previous, own, last;
};

/// Gives the running maximum of `offsets`, from a launch before `op`. Null
/// gives null.
Value launchOrdering(Operation *op, Value offsets, SymbolTable &kernels);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_SEQUENCES_OFFSETS_H

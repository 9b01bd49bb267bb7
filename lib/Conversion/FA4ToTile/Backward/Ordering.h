// When a deterministic dQ is summed by ordered additions, and not by a kernel
// of its own.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_ORDERING_H
#define FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_ORDERING_H

#include "Backward/Backward.h"

namespace mlir::fa4 {

/// Whether all tiles of keys can visit the queries in one order, in which each
/// need wait only for the one before it.
bool canOrderAdditions(const Backward &backward);

/// Builds the host's choice, for steps of so many queries.
Value isOrderingFaster(const Backward &backward, int64_t stepQueries);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_ORDERING_H

// With `batch_invariant`, keys are split at fixed positions, so that the parts
// of a row do not depend on its batch.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_PLAN_CHUNKS_H
#define FA4_LIB_CONVERSION_FA4TOTILE_PLAN_CHUNKS_H

#include "Plan/WorkPlan.h"
#include "fa4/Dialect/Work/IR/Work.h"

namespace mlir::fa4 {

/// The last chunk has no end. One row of a merge adds all the parts, in order.
static_assert(work::kMaxChunks == kPartsPerStep);

/// The length of the other chunks, for tiles of so many `keys`.
inline int64_t countChunkKeys(int64_t keys) {
  constexpr int64_t kChunkKeys = 16384;
  return llvm::divideCeilSigned(kChunkKeys, keys) * keys;
}

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_PLAN_CHUNKS_H

// Asks an attention's regions, which must be built, about a few scores. Under a
// mask, means may come only from tokens that are in no rounded row's future.

#ifndef FA4_LIB_DIALECT_FA4_TRANSFORMS_PROBES_H
#define FA4_LIB_DIALECT_FA4_TRANSFORMS_PROBES_H

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "fa4/Support/ScalarBuilder.h"

namespace mlir::fa4 {

/// Fills the `mask_mod` of a `fa4.mean`, so that it keeps the exact queries,
/// but for padding that sees neither the first key nor its own.
void keepExactQueries(Region &region, AttentionOp forward, bool isTopLeft);

/// The same for the keys that the last exact query sees in every head.
void keepProbedKeys(Region &region, AttentionOp forward);

/// Whether the `score_mod` moves the row of `function`, whose own key is `own`,
/// so far that its LSE could no longer weigh two parts against each other.
Value isRowFarOff(ScalarBuilder &b, ScalarFunction function, Value own,
                  AttentionOp forward);

} // namespace mlir::fa4

#endif // FA4_LIB_DIALECT_FA4_TRANSFORMS_PROBES_H

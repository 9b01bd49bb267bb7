// Whether a raised op can skip the tiles that a finite mask hides.

#ifndef FA4_LIB_CONVERSION_LINALGTOFA4_SKIPPING_H
#define FA4_LIB_CONVERSION_LINALGTOFA4_SKIPPING_H

#include "fa4/Dialect/FA4/IR/FA4.h"

namespace mlir::fa4::raising {

/// If the `score_mod` of `op` may hide keys, sets `finite_mask` or says why
/// not.
void chooseSkipping(AttentionOp op);

} // namespace mlir::fa4::raising

#endif // FA4_LIB_CONVERSION_LINALGTOFA4_SKIPPING_H

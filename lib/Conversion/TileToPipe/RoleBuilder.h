// Builds one role's share of a scheduled kernel.

#ifndef FA4_LIB_CONVERSION_TILETOPIPE_ROLEBUILDER_H
#define FA4_LIB_CONVERSION_TILETOPIPE_ROLEBUILDER_H

#include "ChannelPlan.h"

namespace mlir::fa4 {

/// Builds a `fa4_pipe.role` at the insertion point of `builder`. The sequential
/// program is left as it is.
LogicalResult buildRole(OpBuilder &builder, tile::KernelOp kernel,
                        tile::RoleAttr role, const tile::Placement &placement,
                        ChannelPlan &plan);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_TILETOPIPE_ROLEBUILDER_H

// What the parts that build one role share.

#ifndef FA4_LIB_CONVERSION_TILETOPIPE_ROLESTATE_H
#define FA4_LIB_CONVERSION_TILETOPIPE_ROLESTATE_H

#include "ChannelPlan.h"
#include "fa4/Support/ScalarBuilder.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::fa4 {

struct RoleState {
  ScalarBuilder b;
  tile::RoleAttr role;
  const tile::Placement &placement;
  ChannelPlan &plan;

  /// The role's ops in the order they run.
  SmallVector<Operation *> order = {};
  /// From the sequential program to this role's scalars and registers.
  IRMapping mapping = {};

  /// The ticket of a tile that comes once for each work item.
  Value itemsDone = {};
  /// The tickets of this iteration's tiles, and of the one before. After the
  /// tile loop, `ticket` is that of the last iteration.
  Value ticket = {}, previousTicket = {};
  /// Whether the iteration is not the first. Null outside the tile loop.
  Value isLaterIteration = {};
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_TILETOPIPE_ROLESTATE_H

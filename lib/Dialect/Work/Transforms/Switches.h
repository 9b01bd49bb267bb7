// Lets a rewrite consume its field of a partial attention's schedule.

#ifndef FA4_LIB_DIALECT_WORK_TRANSFORMS_SWITCHES_H
#define FA4_LIB_DIALECT_WORK_TRANSFORMS_SWITCHES_H

#include "fa4/Dialect/Work/IR/Work.h"

namespace mlir::fa4::work {

/// Removes the switch from the op's schedule, so that running a pass twice
/// applies it once. Returns whether it was on.
inline bool takeSwitch(PartialAttentionOp op, BoolAttr tile::Schedule::*field) {
  tile::Schedule schedule(op.getScheduleAttr());
  BoolAttr value = std::exchange(schedule.*field, nullptr);
  if (value)
    op.setScheduleAttr(schedule.toAttr(op.getContext()));
  return value && value.getValue();
}

} // namespace mlir::fa4::work

#endif // FA4_LIB_DIALECT_WORK_TRANSFORMS_SWITCHES_H

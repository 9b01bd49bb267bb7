// Describes a partial attention to the schedule tables, and applies their
// choice.

#ifndef FA4_LIB_DIALECT_WORK_TRANSFORMS_SELECTION_H
#define FA4_LIB_DIALECT_WORK_TRANSFORMS_SELECTION_H

#include "fa4/Dialect/Work/IR/Work.h"
#include "fa4/Schedules/ScheduleSelector.h"

namespace mlir::fa4::work {

const Kernel &getKernel(KernelKind kind);

/// The types in which the MMAs take their factors.
struct Factors {
  Type q, k, p, v;
};

/// Widens each quantized operand that its MMA does not take as it is.
Factors chooseFactors(PartialAttentionOp op, const Mma &qk, const Mma &pv);

/// Whether `op` is dense and undivided, so that the host may run a copy with
/// another schedule in its place.
bool allowsAlternatives(PartialAttentionOp op);

/// Gives `op` its schedule, and the types of its factors.
LogicalResult selectSchedule(PartialAttentionOp op,
                             const ScheduleSelector &selector);

/// Runs `rewrite` on each partial attention that `module` has now.
LogicalResult rewriteWithSelector(
    ModuleOp module, StringRef chip, StringRef tuningTable, bool listChoices,
    function_ref<LogicalResult(PartialAttentionOp, const ScheduleSelector &)>
        rewrite);

} // namespace mlir::fa4::work

#endif // FA4_LIB_DIALECT_WORK_TRANSFORMS_SELECTION_H

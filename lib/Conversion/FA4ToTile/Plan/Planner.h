// Launches the kernel that makes a work plan.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_PLAN_PLANNER_H
#define FA4_LIB_CONVERSION_FA4TOTILE_PLAN_PLANNER_H

#include "Plan/Limits.h"
#include "Plan/WorkPlan.h"
#include "fa4/Dialect/FA4/Analysis/Mask.h"

namespace mlir::fa4 {

/// How many items the merge has for so many tokens, each in so many parts.
using MergeItems =
    function_ref<Value(ScalarBuilder &, Value tokens, Value parts)>;

/// The launch lets the next one start early.
WorkPlan launchPlanner(Operation *op, const Planning &planning,
                       const PlanLimits &limits, const Mask &mask,
                       MergeItems mergeItems, SymbolTable &kernels);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_PLAN_PLANNER_H

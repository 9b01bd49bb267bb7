// The rewrites that divide the work of attention.

#ifndef FA4_DIALECT_WORK_TRANSFORMS_PASSES_H
#define FA4_DIALECT_WORK_TRANSFORMS_PASSES_H

#include "fa4/Dialect/Work/IR/Work.h"
#include "mlir/Pass/Pass.h"

namespace mlir::fa4::work {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fa4/Dialect/Work/Transforms/Passes.h.inc"

} // namespace mlir::fa4::work

#endif // FA4_DIALECT_WORK_TRANSFORMS_PASSES_H

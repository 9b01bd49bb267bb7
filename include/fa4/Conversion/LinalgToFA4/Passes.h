// The pass that finds attention in upstream IR.

#ifndef FA4_CONVERSION_LINALGTOFA4_PASSES_H
#define FA4_CONVERSION_LINALGTOFA4_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::fa4 {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fa4/Conversion/LinalgToFA4/Passes.h.inc"

} // namespace mlir::fa4

#endif // FA4_CONVERSION_LINALGTOFA4_PASSES_H

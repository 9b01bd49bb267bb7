// From `fa4.attention` to partial attention.

#ifndef FA4_CONVERSION_FA4TOWORK_PASSES_H
#define FA4_CONVERSION_FA4TOWORK_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::fa4 {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fa4/Conversion/FA4ToWork/Passes.h.inc"

} // namespace mlir::fa4

#endif // FA4_CONVERSION_FA4TOWORK_PASSES_H

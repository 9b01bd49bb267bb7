// From ops on tensors to launches of tile programs.

#ifndef FA4_CONVERSION_FA4TOTILE_PASSES_H
#define FA4_CONVERSION_FA4TOTILE_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::fa4 {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fa4/Conversion/FA4ToTile/Passes.h.inc"

} // namespace mlir::fa4

#endif // FA4_CONVERSION_FA4TOTILE_PASSES_H

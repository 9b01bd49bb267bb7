// Quotients and remainders that LLVM would make slowly or inexactly.

#ifndef FA4_LIB_CONVERSION_PIPETONVGPU_REGISTERS_DIVISION_H
#define FA4_LIB_CONVERSION_PIPETONVGPU_REGISTERS_DIVISION_H

#include "Emitter/Emitter.h"

namespace mlir::fa4::pipe {

/// `arith.floordivsi`, or null unless `y` is a positive constant.
Value divideDown(Emitter &e, Value x, Value y);

/// `arith.remf`, which is always exact.
Value takeRemainder(Emitter &e, Value x, Value y);

} // namespace mlir::fa4::pipe

#endif // FA4_LIB_CONVERSION_PIPETONVGPU_REGISTERS_DIVISION_H

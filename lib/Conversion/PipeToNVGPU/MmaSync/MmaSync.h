// Matrix products by mma.sync of 16 x 8 x 16.
//
// Each register of a factor holds two elements that are neighbours in the
// contraction. Lane 4g + t gives rows g and g + 8 of A, and column g of B.

#ifndef FA4_LIB_CONVERSION_PIPETONVGPU_MMASYNC_MMASYNC_H
#define FA4_LIB_CONVERSION_PIPETONVGPU_MMASYNC_MMASYNC_H

#include "Emitter/Emitter.h"

namespace mlir::fa4::pipe {

/// Adds to the four sums `c` the product of four words of A and two of B.
void issueMmaSync(Emitter &e, ArrayRef<Value> a, ArrayRef<Value> b,
                  ArrayRef<Value *> c, Type element);

void lowerWarpMma(Emitter &e, WarpMmaOp op);
LogicalResult lowerFromSlots(Emitter &e, RegisterMmaOp op);

} // namespace mlir::fa4::pipe

#endif // FA4_LIB_CONVERSION_PIPETONVGPU_MMASYNC_MMASYNC_H

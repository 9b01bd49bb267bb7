// Random lengths, offsets, page tables and slots that make sense.

#ifndef FA4_LIB_RUN_INDICES_H
#define FA4_LIB_RUN_INDICES_H

#include "Extents.h"
#include "HostTensor.h"

#include <random>

namespace mlir::fa4 {

/// Fills `tensor`, which is for `input`. Fails unless an fa4 op takes that as
/// an index operand.
LogicalResult inventIndices(HostTensor &tensor, Value input,
                            const Extents &extents, std::mt19937_64 &random);

} // namespace mlir::fa4

#endif // FA4_LIB_RUN_INDICES_H

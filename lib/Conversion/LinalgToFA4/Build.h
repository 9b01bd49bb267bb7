// Writes what was recognised as an `fa4.attention`.

#ifndef FA4_LIB_CONVERSION_LINALGTOFA4_BUILD_H
#define FA4_LIB_CONVERSION_LINALGTOFA4_BUILD_H

#include "Match.h"

namespace mlir::fa4::raising {

/// Builds a value that can replace the output.
Value buildAttention(ImplicitLocOpBuilder &b, const Attention &found);

/// Checks, when the function runs, the sizes that `reader` took to be equal.
void assertAssumptions(ImplicitLocOpBuilder &b, Reader &reader);

} // namespace mlir::fa4::raising

#endif // FA4_LIB_CONVERSION_LINALGTOFA4_BUILD_H

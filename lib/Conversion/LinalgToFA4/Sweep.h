// Removes what raising has made needless.

#ifndef FA4_LIB_CONVERSION_LINALGTOFA4_SWEEP_H
#define FA4_LIB_CONVERSION_LINALGTOFA4_SWEEP_H

#include "mlir/IR/Operation.h"

namespace mlir::fa4::raising {

/// Erases those of `ops` that are dead, and all that only they needed. Other
/// dead code is left alone.
void sweep(ArrayRef<Operation *> ops);

} // namespace mlir::fa4::raising

#endif // FA4_LIB_CONVERSION_LINALGTOFA4_SWEEP_H

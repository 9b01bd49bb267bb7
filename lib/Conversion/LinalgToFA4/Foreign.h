// Reads the attention ops of torch-mlir and IREE, by their generic form.

#ifndef FA4_LIB_CONVERSION_LINALGTOFA4_FOREIGN_H
#define FA4_LIB_CONVERSION_LINALGTOFA4_FOREIGN_H

#include "mlir/IR/Operation.h"
#include "llvm/Support/Error.h"

namespace mlir::fa4::raising {

/// Whether another dialect calls `op` attention.
bool isForeignAttention(Operation *op);

struct Expansion {
  /// The product with V.
  Operation *product;
  Value result;
};

/// Builds the same in `linalg`, just before `op`. With an error it builds
/// nothing.
llvm::Expected<Expansion> expandForeignAttention(Operation *op);

} // namespace mlir::fa4::raising

#endif // FA4_LIB_CONVERSION_LINALGTOFA4_FOREIGN_H

// Measures how deeply MLIR text nests, without parsing it.

#ifndef FA4_LIB_SUPPORT_NESTING_H
#define FA4_LIB_SUPPORT_NESTING_H

#include "llvm/ADT/StringRef.h"

#include <optional>

namespace mlir::fa4 {

/// The offset in `text` at which nesting first exceeds `limit`. Brackets and
/// unary minus signs nest, and an alias counts as what it stands for. Comments
/// and strings do not count.
std::optional<size_t> findExcessNesting(llvm::StringRef text, size_t limit);

} // namespace mlir::fa4

#endif // FA4_LIB_SUPPORT_NESTING_H

// The layouts that the MMAs of a single warp ask for.

#ifndef FA4_LIB_DIALECT_PIPE_TRANSFORMS_WARPLAYOUTS_H
#define FA4_LIB_DIALECT_PIPE_TRANSFORMS_WARPLAYOUTS_H

#include "fa4/Dialect/Pipe/IR/Pipe.h"

namespace mlir::fa4::pipe {

using LayoutMap = DenseMap<Value, LayoutAttr>;

/// The layout of scores, of row vectors and of what no product constrains.
LayoutAttr getPlainWarpLayout(MLIRContext *context);

/// The layouts of the factors and results of each `fa4_pipe.warp_mma`, and of
/// the tiles that must match those.
FailureOr<LayoutMap> inferWarpLayouts(RoleOp role);

} // namespace mlir::fa4::pipe

#endif // FA4_LIB_DIALECT_PIPE_TRANSFORMS_WARPLAYOUTS_H

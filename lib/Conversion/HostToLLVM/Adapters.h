// Calls an entry point on memrefs, in device or host memory.

#ifndef FA4_LIB_CONVERSION_HOSTTOLLVM_ADAPTERS_H
#define FA4_LIB_CONVERSION_HOSTTOLLVM_ADAPTERS_H

#include "RuntimeBuilder.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fa4 {

// On an outlined function, each of these names a declaration. Its memrefs stand
// for the function's arguments and then for its results.

/// `(inputs..., outs...) -> (new buffers...)`, all in host memory.
constexpr StringLiteral kOnHostAttrName = "fa4_host.on_host";
/// `(stream, inputs..., outs..., workspace) -> ()`.
constexpr StringLiteral kOnDeviceAttrName = "fa4_host.on_device";
/// `(stream, inputs...) -> (the workspace's bytes, the results' dynamic
/// sizes...)`.
constexpr StringLiteral kSizesAttrName = "fa4_host.sizes";
/// Names nothing, but makes the call on the device wait for its stream.
constexpr StringLiteral kWaitsAttrName = "fa4_host.waits";

bool isOutlined(func::FuncOp source);

/// Gives bodies to those declarations.
LogicalResult emitAdapters(func::FuncOp source, SymbolTable &symbols,
                           RuntimeBuilder &runtime);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_HOSTTOLLVM_ADAPTERS_H

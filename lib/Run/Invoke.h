// Calls a compiled function on tensors in host memory.

#ifndef FA4_LIB_RUN_INVOKE_H
#define FA4_LIB_RUN_INVOKE_H

#include "Device.h"
#include "fa4/Conversion/HostToLLVM/EntryPoint.h"
#include "fa4/Execution/Jit.h"

namespace mlir::fa4 {

/// Copies `inputs` to `device`, runs `entry` there and fetches its results.
/// With `seconds`, it runs many times, and that is set to what one call takes.
llvm::Expected<std::vector<HostTensor>>
invoke(const LoadedObject &code, const EntryPoint &entry, Device &device,
       ArrayRef<HostTensor> inputs, double *seconds = nullptr);

} // namespace mlir::fa4

#endif // FA4_LIB_RUN_INVOKE_H

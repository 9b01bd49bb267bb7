// Reads or invents the inputs of a function.

#ifndef FA4_LIB_RUN_INPUTS_H
#define FA4_LIB_RUN_INPUTS_H

#include "Extents.h"
#include "HostTensor.h"
#include "fa4/Conversion/HostToLLVM/EntryPoint.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fa4 {

/// Each of `files` is `name=path`, or the path of the next input in order. The
/// inputs that none names are random. `source` is `entry` before compilation.
llvm::Expected<std::vector<HostTensor>> makeInputs(const EntryPoint &entry,
                                                   func::FuncOp source,
                                                   ArrayRef<std::string> files,
                                                   Sizes sizes, uint64_t seed);

} // namespace mlir::fa4

#endif // FA4_LIB_RUN_INPUTS_H

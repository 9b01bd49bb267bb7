// Prints the simulator's estimate of time.

#ifndef FA4_LIB_RUN_ESTIMATE_H
#define FA4_LIB_RUN_ESTIMATE_H

#include "llvm/Support/Error.h"

namespace mlir::fa4 {

/// `report` is what `fa4sim_timing_report` returns.
llvm::Error printEstimate(llvm::StringRef report, llvm::raw_ostream &os);

} // namespace mlir::fa4

#endif // FA4_LIB_RUN_ESTIMATE_H

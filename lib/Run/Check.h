// Compares a kernel's results with the reference.

#ifndef FA4_LIB_RUN_CHECK_H
#define FA4_LIB_RUN_CHECK_H

#include "HostTensor.h"

namespace mlir::fa4 {

struct Verdict {
  StringRef measure;
  double error;
  double bound;

  /// NaN fails.
  bool passed() const { return error <= bound; }
};

/// `result` is the value that the source function returns in this position.
Verdict compare(Value result, const HostTensor &actual,
                const HostTensor &reference);

} // namespace mlir::fa4

#endif // FA4_LIB_RUN_CHECK_H

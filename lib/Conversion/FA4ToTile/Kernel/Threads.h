// Builds a kernel of one CTA, whose threads do bookkeeping on scalars.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_KERNEL_THREADS_H
#define FA4_LIB_CONVERSION_FA4TOTILE_KERNEL_THREADS_H

#include "Kernel/Launch.h"

namespace mlir::fa4 {

class Threads {
public:
  static constexpr int64_t kCount = 256;

  /// The launch's builder moves into the threads' body.
  explicit Threads(Launch &launch);

  using Values = SmallVector<Value>;
  /// Carries `state` through `body`, for each index from `first` below `end`.
  Values loop(Value first, Value end, int64_t step, const Values &state,
              function_ref<Values(Value index, ValueRange state)> body);
  /// The same for each block of as many indices as there are threads.
  Values forEachBlock(Value end, const Values &state,
                      function_ref<Values(Value first, ValueRange state)> body);

  /// Each gives the result for the earlier threads, and that for all.
  tile::ScanOp sum(Value value, bool inWarp = false);
  tile::ScanOp max(Value value);

  Value read(Value view, ArrayRef<ScalarBuilder::Int> indices);
  void write(Value value, Value view, ArrayRef<ScalarBuilder::Int> indices);

  /// Launches the CTA, unless `needed` is zero.
  host::LaunchOp finish(Value needed);

  /// This thread's number.
  Value id;

private:
  Values getIndices(ArrayRef<ScalarBuilder::Int> indices);

  Launch &launch;
  ScalarBuilder &b;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_KERNEL_THREADS_H

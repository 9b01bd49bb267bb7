// Builds a kernel together with the host code that launches it.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_KERNEL_LAUNCH_H
#define FA4_LIB_CONVERSION_FA4TOTILE_KERNEL_LAUNCH_H

#include "fa4/Dialect/Host/IR/Host.h"
#include "fa4/Dialect/Tile/IR/Tile.h"
#include "fa4/Sizes/HostBuilder.h"
#include "fa4/Support/ScalarBuilder.h"

namespace mlir::fa4 {

class Launch {
public:
  /// The kernel is named after `job` and the function around `op`.
  Launch(Operation *op, StringRef job, SymbolTable &kernels);

  /// Each gives the kernel's view of the tensor. Inputs come first, and a null
  /// one gives null.
  Value addInput(Value tensor);
  /// `leading` has the sizes of the first axes, which include the dynamic ones.
  Value addOutput(Type type, StringRef name, ArrayRef<Size> leading);

  /// An output that starts as `tensor`, of which the kernel writes a part.
  Value addUpdated(Value tensor);

  /// Gives the kernel these sizes of the host's, as i32. They count as an
  /// output.
  SmallVector<Value> addSizes(ArrayRef<Value> sizes);
  /// The same, with each replaced by the kernel's value.
  void passSizes(ArrayRef<Value *> sizes);

  /// From then on the kernel runs only if `condition`, which may be null,
  /// holds.
  void guard(Value condition) { when = condition; }

  tile::KernelOp getKernel() { return kernel; }

  host::LaunchOp finish(Value items, const tile::Schedule &schedule);

  /// The roles of a kernel whose threads all run every anchor, in program
  /// order.
  ArrayAttr makeSoleRole(StringRef name, int64_t threads, int64_t registers);

  HostBuilder host;
  /// Builds the kernel's body.
  ScalarBuilder b;

private:
  Value addView(Value tensor);

  tile::KernelOp kernel;
  SmallVector<Value> inputs, outputs;
  Value when;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_KERNEL_LAUNCH_H

// Builds a kernel together with the host code that launches it.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_LAUNCH_H
#define FA4_LIB_CONVERSION_FA4TOTILE_LAUNCH_H

#include "fa4/Dialect/Host/IR/Host.h"
#include "fa4/Dialect/Tile/IR/Tile.h"
#include "fa4/Support/ScalarBuilder.h"

namespace mlir::fa4 {

/// An extent on the host, and what errors call it.
struct Size {
  Value value;
  std::string name;
};

/// Builds the host's arithmetic on shapes, before an op.
class HostBuilder : public ImplicitLocOpBuilder {
public:
  explicit HostBuilder(Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op) {}

  Value index(int64_t n) { return arith::ConstantIndexOp::create(*this, n); }
  Size size(Value tensor, int64_t axis, const Twine &name);
  /// The sizes of all axes but the last.
  SmallVector<Size> getOuterSizes(Value tensor, StringRef name);

  /// Checks, when the function runs, that two sizes agree.
  void require(const Size &actual, const Size &expected);
  void require(Value tensor, StringRef name, ArrayRef<Size> leading);
};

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
};

/// Amends `schedule` by this attribute of `op`, if it has one.
LogicalResult amendSchedule(Operation *op, tile::Schedule &schedule,
                            StringRef name = tile::kScheduleAttrName);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_LAUNCH_H

// The host's arithmetic on sizes, and its checks of them when a function runs.

#ifndef FA4_SIZES_HOSTBUILDER_H
#define FA4_SIZES_HOSTBUILDER_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"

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
  Value add(Value x, Value y) { return createOrFold<arith::AddIOp>(x, y); }
  Value mul(Value x, Value y) { return createOrFold<arith::MulIOp>(x, y); }
  Value mul(Value x, int64_t y) { return mul(x, index(y)); }
  Value div(Value x, Value y) { return createOrFold<arith::DivUIOp>(x, y); }
  Value ceilDiv(Value x, Value y) {
    return createOrFold<arith::CeilDivUIOp>(x, y);
  }
  Value ceilDiv(Value x, int64_t y) { return ceilDiv(x, index(y)); }
  Value min(Value x, Value y) { return createOrFold<arith::MinUIOp>(x, y); }
  Value min(Value x, int64_t y) { return min(x, index(y)); }
  Value max(Value x, Value y) { return createOrFold<arith::MaxUIOp>(x, y); }
  Value atLeastOne(Value x) { return max(x, index(1)); }
  Value less(Value x, Value y) {
    return createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ult, x, y);
  }
  Value select(Value condition, Value x, Value y) {
    return createOrFold<arith::SelectOp>(condition, x, y);
  }

  Size size(Value tensor, int64_t axis, const Twine &name);
  /// The sizes of all axes but the last.
  SmallVector<Size> getOuterSizes(Value tensor, StringRef name);

  /// Checks, when the function runs, that two sizes agree.
  void require(const Size &actual, const Size &expected);
  void require(Value tensor, StringRef name, ArrayRef<Size> leading);
  /// The same for the static axes of a result.
  void require(RankedTensorType type, StringRef name, ArrayRef<Size> leading);
};

} // namespace mlir::fa4

#endif // FA4_SIZES_HOSTBUILDER_H

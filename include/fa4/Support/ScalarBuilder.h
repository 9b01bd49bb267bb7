// Index arithmetic that reads as arithmetic.

#ifndef FA4_SUPPORT_SCALARBUILDER_H
#define FA4_SUPPORT_SCALARBUILDER_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"

namespace mlir::fa4 {

/// Builds folded `arith` ops on i32. Any operand may be a literal.
class ScalarBuilder : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  struct Int {
    Int(int64_t literal) : literal(literal) {}
    Int(Value value) : value(value) {}
    template <typename T>
    Int(mlir::detail::TypedValue<T> value) : value(value) {}

    Value value;
    int64_t literal = 0;
  };

  Value i1(bool value) {
    return arith::ConstantOp::create(*this, getBoolAttr(value));
  }
  Value i32(Int x) {
    if (x.value)
      return x.value;
    return arith::ConstantOp::create(
        *this, getI32IntegerAttr(static_cast<int32_t>(x.literal)));
  }
  Value f32(double value) {
    return arith::ConstantOp::create(
        *this, getF32FloatAttr(static_cast<float>(value)));
  }

  Value add(Int x, Int y) { return binary<arith::AddIOp>(x, y); }
  Value sub(Int x, Int y) { return binary<arith::SubIOp>(x, y); }
  Value mul(Int x, Int y) { return binary<arith::MulIOp>(x, y); }
  Value min(Int x, Int y) { return binary<arith::MinSIOp>(x, y); }
  Value max(Int x, Int y) { return binary<arith::MaxSIOp>(x, y); }
  /// Divisions and right shifts are unsigned.
  Value div(Int x, Int y) { return binary<arith::DivUIOp>(x, y); }
  Value rem(Int x, Int y) { return binary<arith::RemUIOp>(x, y); }
  Value ceilDiv(Int x, int64_t y) { return div(add(x, y - 1), y); }
  Value shl(Int x, Int y) { return binary<arith::ShLIOp>(x, y); }
  Value shr(Int x, Int y) { return binary<arith::ShRUIOp>(x, y); }
  Value bitAnd(Int x, Int y) { return binary<arith::AndIOp>(x, y); }
  Value bitOr(Int x, Int y) { return binary<arith::OrIOp>(x, y); }
  Value bitXor(Int x, Int y) { return binary<arith::XOrIOp>(x, y); }

  Value equal(Int x, Int y) { return compare(arith::CmpIPredicate::eq, x, y); }
  Value differ(Int x, Int y) { return compare(arith::CmpIPredicate::ne, x, y); }
  Value less(Int x, Int y) { return compare(arith::CmpIPredicate::slt, x, y); }
  Value atMost(Int x, Int y) {
    return compare(arith::CmpIPredicate::sle, x, y);
  }
  /// Unsigned, so a negative index is never below a limit.
  Value below(Int x, Int y) { return compare(arith::CmpIPredicate::ult, x, y); }
  Value select(Value condition, Int x, Int y) {
    Value onTrue = i32(x);
    return createOrFold<arith::SelectOp>(condition, onTrue, i32(y));
  }

private:
  template <typename Op>
  Value binary(Int x, Int y) {
    Value lhs = i32(x);
    return createOrFold<Op>(lhs, i32(y));
  }
  Value compare(arith::CmpIPredicate predicate, Int x, Int y) {
    Value lhs = i32(x);
    return createOrFold<arith::CmpIOp>(predicate, lhs, i32(y));
  }
};

} // namespace mlir::fa4

#endif // FA4_SUPPORT_SCALARBUILDER_H

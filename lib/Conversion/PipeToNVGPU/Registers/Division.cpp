#include "Registers/Division.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

constexpr int64_t kDigitBits = 32;

static Value integer(Emitter &e, Type type, int64_t value) {
  return arith::ConstantIntOp::create(e, type, value);
}

/// LLVM divides more than 64 bits in a loop, one bit at a time.
static Value divideByDigit(Emitter &e, Value x, int64_t digit) {
  Type type = x.getType(), i64 = e.getI64Type();
  Value quotient = integer(e, type, 0), rest = integer(e, i64, 0);
  Value divisor = integer(e, i64, digit), width = integer(e, i64, kDigitBits);
  for (int64_t end = type.getIntOrFloatBitWidth(); end > 0; end -= kDigitBits) {
    Value place = integer(e, type, end - kDigitBits);
    Value next = arith::TruncIOp::create(e, e.getI32Type(), e.shr(x, place));
    next = arith::ExtUIOp::create(e, i64, next);
    rest = e.bitOr(e.shl(rest, width), next);
    Value part = e.div(rest, divisor);
    rest = e.sub(rest, e.mul(part, divisor));
    part = arith::ExtUIOp::create(e, type, part);
    quotient = e.bitOr(e.shl(part, place), quotient);
  }
  return quotient;
}

/// Upstream's expansion is for a divisor of any sign.
Value pipe::divideDown(Emitter &e, Value x, Value y) {
  APInt divisor;
  Type type = x.getType();
  if (type.isIndex() || !matchPattern(y, m_ConstantInt(&divisor)) ||
      !divisor.isStrictlyPositive())
    return nullptr;
  auto shift = [&](int64_t bits) -> Value {
    return arith::ShRSIOp::create(e, x, integer(e, type, bits));
  };
  if (divisor.isPowerOf2())
    return shift(divisor.logBase2());
  Value sign = shift(divisor.getBitWidth() - 1), size = e.bitXor(x, sign);
  bool isLong = divisor.getBitWidth() > 64 && divisor.isIntN(kDigitBits);
  return e.bitXor(isLong ? divideByDigit(e, size, divisor.getSExtValue())
                         : e.div(size, y),
                  sign);
}

/// Subtracts from `x` a whole multiple of `y` that is close to it. The rounding
/// error of a quotient is a float, so that is exact.
static Value reduce(Emitter &e, Value x, Value y) {
  auto real = [&](double value) -> Value {
    return arith::ConstantOp::create(e, e.getFloatAttr(x.getType(), value));
  };
  // Where the quotient would overflow, a multiple of `y` takes its place.
  double step = x.getType().isF32() ? 0x1p120 : 0x1p1000;
  for ([[maybe_unused]] int time : {0, 1}) {
    Value multiple = arith::MulFOp::create(e, y, real(step));
    Value fits = arith::CmpFOp::create(e, arith::CmpFPredicate::OLT, multiple,
                                       math::AbsFOp::create(e, x));
    y = e.select(fits, multiple, y);
  }
  Value count = math::TruncOp::create(e, arith::DivFOp::create(e, x, y));
  return math::FmaOp::create(e, arith::NegFOp::create(e, count), y, x);
}

/// LLVM reduces only once, which is wrong if the quotient is large or rounds
/// up to a whole number.
Value pipe::takeRemainder(Emitter &e, Value x, Value y) {
  Type type = x.getType();
  if (type.getIntOrFloatBitWidth() < 32) {
    Value wide = arith::ExtFOp::create(e, e.getF32Type(), x);
    wide = takeRemainder(e, wide, arith::ExtFOp::create(e, e.getF32Type(), y));
    return arith::TruncFOp::create(e, type, wide);
  }
  using Is = arith::CmpFPredicate;
  Value size = math::AbsFOp::create(e, y), start = math::AbsFOp::create(e, x);
  auto test = [&](OpBuilder &, Location, ValueRange rest) {
    Value isLarge = arith::CmpFOp::create(
        e, Is::OGE, math::AbsFOp::create(e, rest[0]), size);
    scf::ConditionOp::create(e, isLarge, rest);
  };
  auto step = [&](OpBuilder &, Location, ValueRange rest) {
    scf::YieldOp::create(e, reduce(e, rest[0], size));
  };
  Value rest = scf::WhileOp::create(e, type, start, test, step).getResult(0);
  Value zero = arith::ConstantOp::create(e, e.getZeroAttr(type));
  Value isPast = arith::CmpFOp::create(e, Is::OLT, rest, zero);
  rest = e.select(isPast, Value(arith::AddFOp::create(e, rest, size)), rest);
  rest = e.select(arith::CmpFOp::create(e, Is::UNO, y, y), y, rest);
  return math::CopySignOp::create(e, rest, x);
}

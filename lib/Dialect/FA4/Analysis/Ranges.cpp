#include "fa4/Dialect/FA4/Analysis/Ranges.h"

#include "fa4/Dialect/FA4/Transforms/RegionArithmetic.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fa4;

/// Holds the product of any two integers of a region.
constexpr unsigned kBits = 576;

static IntRange between(const APInt &low, const APInt &high) {
  return IntRange::getNonEmpty(low.sext(kBits), high.sext(kBits) + 1);
}

IntRange fa4::getRange(int64_t low, int64_t high) {
  return between(APInt(64, low, /*isSigned=*/true),
                 APInt(64, high, /*isSigned=*/true));
}

static IntRange unite(const IntRange &x, const IntRange &y) {
  return x.unionWith(y, IntRange::Signed);
}

std::optional<int64_t> fa4::getSmallConstant(Value integer) {
  APInt value;
  return matchPattern(integer, m_ConstantInt(&value)) ? value.trySExtValue()
                                                      : std::nullopt;
}

Value fa4::matchRemainder(Operation *op) {
  auto difference = dyn_cast<arith::SubIOp>(op);
  auto product =
      difference ? difference.getRhs().getDefiningOp<arith::MulIOp>() : nullptr;
  auto quotient =
      product ? product.getLhs().getDefiningOp<arith::FloorDivSIOp>() : nullptr;
  if (!quotient || quotient.getLhs() != difference.getLhs())
    return nullptr;
  int64_t divisor = getSmallConstant(quotient.getRhs()).value_or(0);
  bool matches = divisor > 0 && getSmallConstant(product.getRhs()) == divisor;
  return matches ? quotient.getResult() : nullptr;
}

/// However it rounds, and also for a divisor of zero.
static IntRange boundQuotient(const IntRange &x, const IntRange &y) {
  IntRange forPositive = unite(x, getRange(0));
  return y.isAllNonNegative() ? forPositive
                              : unite(forPositive, getRange(0).sub(x));
}

static IntRange divideDown(const IntRange &x, const IntRange &y) {
  const APInt *divisor = y.getSingleElement();
  if (!divisor || !divisor->isStrictlyPositive())
    return boundQuotient(x, y);
  auto divide = [&](const APInt &dividend) {
    return llvm::APIntOps::RoundingSDiv(dividend, *divisor,
                                        APInt::Rounding::DOWN);
  };
  return between(divide(x.getSignedMin()), divide(x.getSignedMax()));
}

Ranges::Ranges(ScalarFunction function) {
  for (Value index : {function.getBatch(), function.getHead()})
    ranges.try_emplace(index, getRange(0, INT32_MAX));
  for (Value index : {function.getQuery(), function.getKey()})
    ranges.try_emplace(index, getRange(0, kMaxTokens));
  for (Operation &op : function.getBody().without_terminator()) {
    Value result = op.getResult(0);
    if (!result.getType().isIntOrIndex())
      continue;
    std::optional<IntRange> range = infer(&op);
    if (range && get(result).contains(*range)) {
      ranges.try_emplace(result, *range);
      exact.insert(result);
    }
  }
}

IntRange Ranges::get(Value integer) const {
  if (auto known = ranges.find(integer); known != ranges.end())
    return known->second;
  unsigned bits = getIntegerWidth(integer.getType());
  return between(APInt::getSignedMinValue(bits),
                 APInt::getSignedMaxValue(bits));
}

std::optional<IntRange> Ranges::infer(Operation *op) const {
  if (APInt value; matchPattern(op->getResult(0), m_ConstantInt(&value)))
    return between(value, value);
  if (isa<QueryOffsetOp>(op))
    return getRange(-kMaxTokens, kMaxTokens);
  if (isa<tensor::DimOp>(op))
    return getRange(0, INT32_MAX);
  if (Value quotient = matchRemainder(op))
    return getRange(
        0, *getSmallConstant(quotient.getDefiningOp()->getOperand(1)) - 1);
  if (op->getNumOperands() == 0 ||
      !llvm::all_of(op->getOperandTypes(),
                    [](Type type) { return type.isIntOrIndex(); }))
    return std::nullopt;

  // The last two operands are also the sides of a `select`.
  ValueRange operands = ValueRange(op->getOperands()).take_back(2);
  IntRange x = get(operands.front()), y = get(operands.back()),
           zero = getRange(0);
  unsigned bits = getIntegerWidth(operands.front().getType());
  if (isa<arith::DivUIOp, arith::RemUIOp, arith::ShRUIOp>(op) &&
      !(x.isAllNonNegative() && y.isAllNonNegative()))
    return std::nullopt;
  // All other counts shift out as much as the width does.
  IntRange counts = getRange(0, bits - 1);
  bool shiftsOut = !counts.contains(y);
  counts = counts.intersectWith(y, IntRange::Signed);
  auto orShiftedOut = [&](const IntRange &shifted, const IntRange &out) {
    return shiftsOut ? unite(shifted, out) : shifted;
  };

  return TypeSwitch<Operation *, std::optional<IntRange>>(op)
      .Case([&](arith::AddIOp) { return x.add(y); })
      .Case([&](arith::SubIOp) { return x.sub(y); })
      .Case([&](arith::MulIOp) { return x.smul_fast(y); })
      .Case([&](arith::MinSIOp) { return x.smin(y); })
      .Case([&](arith::MaxSIOp) { return x.smax(y); })
      .Case([&](math::AbsIOp) { return x.abs(); })
      .Case([&](arith::AndIOp) { return x.binaryAnd(y); })
      .Case([&](arith::OrIOp) { return x.binaryOr(y); })
      .Case([&](arith::XOrIOp) { return x.binaryXor(y); })
      .Case([&](arith::SelectOp) { return unite(x, y); })
      .Case<arith::ExtSIOp, arith::TruncIOp, arith::IndexCastOp>(
          [&](Operation *) { return x; })
      .Case<arith::ExtUIOp, arith::IndexCastUIOp>([&](Operation *) {
        return x.isAllNonNegative() ? x
                                    : IntRange::getFull(bits).zeroExtend(kBits);
      })
      .Case<arith::FloorDivSIOp, arith::DivUIOp>(
          [&](Operation *) { return divideDown(x, y); })
      .Case([&](arith::DivSIOp) { return unite(x.sdiv(y), zero); })
      .Case<arith::RemSIOp, arith::RemUIOp>(
          [&](Operation *) { return unite(x.srem(y), zero); })
      .Case([&](arith::ShLIOp) {
        return orShiftedOut(x.smul_fast(getRange(1).shl(counts)), zero);
      })
      .Case<arith::ShRSIOp, arith::ShRUIOp>([&](Operation *) {
        return orShiftedOut(x.ashr(counts), x.ashr(getRange(bits)));
      })
      .Default([](Operation *) { return std::nullopt; });
}

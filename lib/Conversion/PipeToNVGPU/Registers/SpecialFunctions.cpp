// The functions of `math` that the special-function unit computes. exp2 and
// log2 are within 2 ulp, and exp2 flushes subnormal results to zero.

#include "Emitter/Emitter.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

Value pipe::raiseTwo(Emitter &e, Value x) {
  return e.callIntrinsic("llvm.nvvm.ex2.approx.ftz", e.getF32Type(), x);
}

static Value takeLog2(Emitter &e, Value x) {
  return e.callIntrinsic("llvm.nvvm.lg2.approx.f", e.getF32Type(), x);
}

static Value times(Emitter &e, Value x, double factor) {
  return arith::MulFOp::create(e, x, e.f32(factor));
}

static Value raise(Emitter &e, Value base, Value exponent) {
  using Predicate = arith::CmpFPredicate;
  auto is = [&](Value x, Predicate predicate, Value y) -> Value {
    return arith::CmpFOp::create(e, predicate, x, y);
  };
  auto isWhole = [&](Value x) {
    return is(x, Predicate::OEQ, math::TruncOp::create(e, x));
  };
  Value log = takeLog2(e, math::AbsFOp::create(e, base));
  Value power = raiseTwo(e, arith::MulFOp::create(e, log, exponent));
  Value ofNegative = e.select(isWhole(times(e, exponent, 0.5)), power,
                              Value(arith::NegFOp::create(e, power)));
  ofNegative = e.select(isWhole(exponent), ofNegative, e.f32(NAN));
  power = e.select(is(base, Predicate::OLT, e.f32(0)), ofNegative, power);
  Value one = e.f32(1), isFirst = is(exponent, Predicate::OEQ, e.f32(0));
  return e.select(e.bitOr(isFirst, is(base, Predicate::OEQ, one)), one, power);
}

/// The instructions for sine and cosine are accurate only within one turn.
static Value reduceAngle(Emitter &e, Value x) {
  constexpr double kTurn = 2 * llvm::numbers::pi;
  constexpr auto kLeading = static_cast<float>(kTurn);
  Value turns = math::RoundEvenOp::create(e, times(e, x, 1 / kTurn));
  x = math::FmaOp::create(e, turns, e.f32(-kLeading), x);
  return math::FmaOp::create(e, turns, e.f32(kLeading - kTurn), x);
}

Value pipe::approximate(Emitter &e, Operation *op, ArrayRef<Value> operands) {
  if (operands.empty() || !operands.front().getType().isF32())
    return nullptr;
  Value x = operands.front();
  auto call = [&](StringRef name, Value argument) {
    return e.callIntrinsic(name, e.getF32Type(), argument);
  };
  using llvm::numbers::ln2;
  using llvm::numbers::log2e;
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](math::Exp2Op) { return raiseTwo(e, x); })
      .Case([&](math::ExpOp) { return raiseTwo(e, times(e, x, log2e)); })
      .Case([&](math::Log2Op) { return takeLog2(e, x); })
      .Case([&](math::LogOp) { return times(e, takeLog2(e, x), ln2); })
      .Case([&](math::Log1pOp) {
        return times(e, takeLog2(e, arith::AddFOp::create(e, x, e.f32(1))),
                     ln2);
      })
      .Case([&](math::PowFOp) { return raise(e, x, operands[1]); })
      .Case([&](math::RsqrtOp) { return call("llvm.nvvm.rsqrt.approx.f", x); })
      .Case([&](math::SinOp) {
        return call("llvm.nvvm.sin.approx.f", reduceAngle(e, x));
      })
      .Case([&](math::CosOp) {
        return call("llvm.nvvm.cos.approx.f", reduceAngle(e, x));
      })
      .Case([&](math::TanhOp) {
        return math::TanhOp::create(e, x, arith::FastMathFlags::afn);
      })
      .Default([](Operation *) { return Value(); });
}

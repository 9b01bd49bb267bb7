// Differentiates a `score_mod` by its score and by what it reads, in forward
// mode.

#include "fa4/Dialect/FA4/Transforms/Passes.h"

#include "Decompositions.h"
#include "fa4/Support/ScalarBuilder.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::fa4 {
#define GEN_PASS_DEF_DIFFERENTIATEPASS
#include "fa4/Dialect/FA4/Transforms/Passes.h.inc"
} // namespace mlir::fa4

using namespace mlir;
using namespace mlir::fa4;

namespace {
class Differentiator {
public:
  Differentiator(ScalarFunction function, Value wanted)
      : function(function), wanted(wanted),
        b(wanted.getLoc(), &function.getBody().back()) {}

  /// The derivative of `wanted` by `variable`, or null after a diagnostic.
  Value run(Value variable) {
    tangents[variable] = constant(variable, 1);
    for (Operation *op : findContributors()) {
      if (llvm::none_of(op->getOperands(),
                        [&](Value x) { return tangents.contains(x); }))
        continue;
      b.setLoc(op->getLoc());
      Value tangent = derive(op);
      if (!tangent) {
        op->emitOpError("has no derivative, so ")
            << (variable.getDefiningOp<tensor::ExtractOp>() ? "a learned tensor"
                                                            : "the score")
            << " cannot go through it in the backward pass";
        return nullptr;
      }
      tangents[op->getResult(0)] = tangent;
    }
    return getTangent(wanted);
  }

private:
  using Predicate = arith::CmpFPredicate;

  /// The ops that `wanted` comes from, other than by way of a comparison.
  SmallVector<Operation *> findContributors() {
    DenseSet<Value> needed = {wanted};
    SmallVector<Operation *> ops;
    for (Operation &op :
         llvm::reverse(function.getBody().without_terminator())) {
      if (!needed.contains(op.getResult(0)) ||
          isa<arith::CmpFOp, arith::CmpIOp>(op))
        continue;
      needed.insert_range(op.getOperands());
      ops.push_back(&op);
    }
    return llvm::to_vector(llvm::reverse(ops));
  }

  Value constant(Value like, double value) {
    return arith::ConstantOp::create(b, b.getFloatAttr(like.getType(), value));
  }
  Value getTangent(Value x) {
    Value tangent = tangents.lookup(x);
    return tangent ? tangent : constant(x, 0);
  }
  Value times(Value x, Value y) { return b.createOrFold<arith::MulFOp>(x, y); }
  Value over(Value x, Value y) { return b.createOrFold<arith::DivFOp>(x, y); }
  Value negate(Value x) { return b.createOrFold<arith::NegFOp>(x); }
  Value is(Value x, Predicate predicate, Value y) {
    return arith::CmpFOp::create(b, predicate, x, y);
  }

  /// The chain rule. `partial` gives the derivative by one operand.
  Value chain(Operation *op, function_ref<Value(size_t operand)> partial) {
    Value sum;
    for (auto [index, operand] : llvm::enumerate(op->getOperands())) {
      if (Value tangent = tangents.lookup(operand)) {
        Value term = times(partial(index), tangent);
        sum = sum ? b.createOrFold<arith::AddFOp>(sum, term) : term;
      }
    }
    return sum;
  }

  /// Operands that tie share the gradient, as in PyTorch.
  Value shareExtreme(Value own, Value other, Value result) {
    Value share = b.select(is(own, Predicate::OEQ, other), constant(own, 0.5),
                           constant(own, 1));
    return b.select(is(own, Predicate::OEQ, result), share, constant(own, 0));
  }

  Value getSign(Value x) {
    Value sign = math::CopySignOp::create(b, constant(x, 1), x);
    Value zero = constant(x, 0);
    return b.select(is(x, Predicate::OEQ, zero), zero, sign);
  }

  /// Null if there is none.
  Value derive(Operation *op) {
    OperandRange x = op->getOperands();
    Value y = op->getResult(0);
    if (isa<arith::SelectOp>(op)) {
      Value onTrue = getTangent(x[1]);
      return b.select(x[0], onTrue, getTangent(x[2]));
    }
    if (isa<arith::ExtFOp>(op))
      return b.createOrFold<arith::ExtFOp>(y.getType(), getTangent(x[0]));
    if (isa<arith::TruncFOp>(op))
      return b.createOrFold<arith::TruncFOp>(y.getType(), getTangent(x[0]));
    if (Value slope = deriveUnary(op))
      return times(slope, getTangent(x[0]));
    auto rule = [&](auto partial) {
      return [this, op, partial](Operation *) { return chain(op, partial); };
    };
    return TypeSwitch<Operation *, Value>(op)
        .Case<arith::AddFOp>(rule([&](size_t) { return constant(y, 1); }))
        .Case<arith::SubFOp>(
            rule([&](size_t i) { return constant(y, i ? -1 : 1); }))
        .Case<arith::MulFOp, math::FmaOp>(
            rule([&](size_t i) { return i < 2 ? x[1 - i] : constant(y, 1); }))
        .Case<arith::DivFOp>(rule([&](size_t i) {
          return over(i ? negate(y) : constant(y, 1), x[1]);
        }))
        .Case<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp,
              arith::MinNumFOp>(
            rule([&](size_t i) { return shareExtreme(x[i], x[1 - i], y); }))
        .Case<math::CopySignOp>(rule([&](size_t i) {
          Value sign = getSign(y);
          return i ? constant(y, 0) : times(sign, getSign(x[0]));
        }))
        .Case<math::PowFOp>(rule([&](size_t i) {
          if (i == 1)
            return times(y, math::LogOp::create(b, x[0]));
          Value lower = arith::SubFOp::create(b, x[1], constant(y, 1));
          return times(math::PowFOp::create(b, x[0], lower), x[1]);
        }))
        .Default([](Operation *) { return Value(); });
  }

  Value deriveUnary(Operation *op) {
    Value x = op->getOperand(0), y = op->getResult(0);
    using llvm::numbers::ln2;
    return TypeSwitch<Operation *, Value>(op)
        .Case([&](arith::NegFOp) { return constant(x, -1); })
        .Case([&](math::AbsFOp) { return getSign(x); })
        .Case([&](math::ExpOp) { return y; })
        .Case([&](math::Exp2Op) { return times(y, constant(x, ln2)); })
        .Case([&](math::LogOp) { return over(constant(x, 1), x); })
        .Case([&](math::Log2Op) { return over(constant(x, 1 / ln2), x); })
        .Case([&](math::Log1pOp) {
          Value sum = arith::AddFOp::create(b, x, constant(x, 1));
          return over(constant(x, 1), sum);
        })
        .Case([&](math::SqrtOp) { return over(constant(x, 0.5), y); })
        .Case(
            [&](math::RsqrtOp) { return over(times(y, constant(x, -0.5)), x); })
        .Case([&](math::SinOp) { return math::CosOp::create(b, x); })
        .Case([&](math::CosOp) { return negate(math::SinOp::create(b, x)); })
        .Case([&](math::TanhOp) {
          Value one = constant(x, 1);
          return math::FmaOp::create(b, negate(y), y, one);
        })
        .Default([](Operation *) { return Value(); });
  }

  ScalarFunction function;
  Value wanted;
  ScalarBuilder b;
  /// Of the values that depend on the variable.
  DenseMap<Value, Value> tangents;
};
} // namespace

static YieldOp getYield(ScalarFunction function) {
  return cast<YieldOp>(function.getBody().back());
}

/// `function` may be null.
static LogicalResult addSlope(ScalarFunction function) {
  if (!function || getYield(function).getSlope())
    return success();
  Value slope =
      Differentiator(function, function.getResult()).run(function.getScore());
  if (slope)
    getYield(function).getSlopeMutable().assign(slope);
  return success(slope != nullptr);
}

static Value nullIfOne(Value x) {
  return !x || matchPattern(x, m_OneFloat()) ? Value() : x;
}

namespace {
/// A `score_mod` that starts with the built-in variants, and goes on with the
/// user's function.
struct Composition {
  /// The derivative of the result, or null after a diagnostic.
  Value derive(Value variable) {
    if (ownOps.contains(variable.getDefiningOp()))
      return Differentiator(function, function.getResult()).run(variable);
    Value slope = Differentiator(function, ownScore).run(variable);
    if (!ownSlope)
      return slope;
    return ScalarBuilder(slope.getLoc(), getYield(function))
        .createOrFold<arith::MulFOp>(ownSlope, slope);
  }

  SmallVector<Operation *> findReads(Value tensor) {
    SmallVector<Operation *> reads;
    if (function)
      for (auto read : function.getBody().getOps<tensor::ExtractOp>())
        if (read.getTensor() == tensor)
          reads.push_back(read);
    return reads;
  }

  FailureOr<Learned> learn(Value tensor, Value gradient,
                           ArrayRef<Operation *> reads) {
    Learned learned{tensor, gradient, {}};
    for (Operation *read : reads) {
      Value slope = derive(read->getResult(0));
      if (!slope)
        return failure();
      if (!matchPattern(slope, m_AnyZeroFloat()))
        learned.reads.push_back({read, nullIfOne(slope)});
    }
    return learned;
  }

  ScalarFunction function;
  /// What the user's function takes, and its derivative by that or null.
  Value ownScore, ownSlope;
  DenseSet<Operation *> ownOps;
};
} // namespace

static LogicalResult addLearned(AttentionBackwardOp op, Composition &whole,
                                SmallVectorImpl<Learned> &all) {
  auto add = [&](Value tensor, Value gradient, ArrayRef<Operation *> reads) {
    if (gradient.use_empty())
      return success();
    FailureOr<Learned> learned = whole.learn(tensor, gradient, reads);
    if (succeeded(learned))
      all.push_back(*learned);
    return LogicalResult(learned);
  };
  if (Value bias = op.getBias()) {
    // It is the last thing to be read ahead of the user's function.
    SmallVector<Operation *> reads = whole.findReads(bias);
    llvm::erase_if(reads,
                   [&](Operation *x) { return whole.ownOps.contains(x); });
    if (failed(add(bias, op.getDbias(), reads.back())))
      return failure();
  }
  for (auto [tensor, gradient] : llvm::zip(op.getLearned(), op.getDlearned())) {
    SmallVector<Operation *> reads = whole.findReads(tensor);
    if (reads.empty())
      return op.emitOpError("expected each learned operand to be scale, "
                            "softcap or a tensor that score_mod reads");
    if (failed(add(tensor, gradient, reads)))
      return failure();
  }
  return success();
}

FailureOr<Differentiated>
fa4::differentiate(AttentionBackwardOp op,
                   function_ref<void(AttentionOp)> check) {
  if (failed(addSlope(op.getScoreMod())))
    return failure();
  AttentionOp forward = op.buildForward();
  if (check)
    check(forward);
  // For now the user's function yields its argument first. That becomes what
  // the built-in variants make of the score.
  Composition whole;
  ScalarFunction own = forward.getScoreMod();
  if (own) {
    getYield(own)->insertOperands(0, own.getScore());
    whole.ownOps.insert_range(llvm::make_pointer_range(own.getBody()));
  }
  Value scale = forward.getRuntimeScale();
  forward = buildRegions(forward);
  // A run-time scale is the first thing to be applied.
  Value scaled =
      scale ? forward.getScoreMod().getScore().user_begin()->getResult(0)
            : Value();
  Differentiated result{buildTerms(forward), nullptr, scale, {}};
  whole.function = result.forward.getScoreMod();
  if (whole.function) {
    YieldOp yield = getYield(whole.function);
    whole.ownScore = yield->getOperand(0);
    if (own) {
      whole.ownSlope = yield->getOperand(2);
      yield->setOperands(yield->getOperand(1));
    }
    result.byScore =
        nullIfOne(whole.derive(scale ? scaled : whole.function.getScore()));
  }
  if (succeeded(addLearned(op, whole, result.learned)))
    return result;
  result.forward.erase();
  return failure();
}

namespace {
struct Differentiate : fa4::impl::DifferentiatePassBase<Differentiate> {
  void runOnOperation() override {
    getOperation()->walk([&](AttentionBackwardOp op) {
      if (failed(addSlope(op.getScoreMod())))
        signalPassFailure();
    });
  }
};
} // namespace

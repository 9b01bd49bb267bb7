#include "fa4/Dialect/FA4/Analysis/Mask.h"

#include "LinearForm.h"
#include "fa4/Support/ScalarBuilder.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fa4;

/// Each range of keys costs every iteration of every role a comparison.
constexpr int64_t kMaxRanges = 4;

/// Shared terms can make a condition exponentially larger than its ops.
constexpr int64_t kMaxSteps = 256;

static Condition join(bool needsAll, std::initializer_list<Condition> parts) {
  Condition whole{needsAll ? Condition::All : Condition::Any, nullptr, {}};
  for (const Condition &part : parts) {
    if (part.kind == whole.kind)
      llvm::append_range(whole.parts, part.parts);
    else
      whole.parts.push_back(part);
  }
  return whole;
}

static bool hasBound(const Condition &condition) {
  return condition.kind == Condition::Below ||
         condition.kind == Condition::From ||
         llvm::any_of(condition.parts, hasBound);
}

/// Of how many ranges the keys are the union, or more than is allowed.
static int64_t countRanges(const Condition &condition) {
  if (condition.kind == Condition::Unsolved)
    return kMaxRanges + 1;
  bool adds = condition.kind == Condition::Any;
  int64_t count = adds ? 0 : 1;
  for (const Condition &part : condition.parts)
    count =
        std::min(adds ? count + countRanges(part) : count * countRanges(part),
                 kMaxRanges + 1);
  return count;
}

namespace {
class Solver {
public:
  explicit Solver(ScalarFunction function)
      : function(function), forms(function),
        b(function.getResult().getLoc(), &function.getBody().back()) {}

  /// When `flag` equals `wanted`.
  Condition solve(Value flag, bool wanted) {
    if (!forms.varies(flag))
      return wanted ? forEveryKey(flag) : forEveryKey(negate(flag));
    if (std::optional<Condition> solved = takeApart(flag, wanted);
        solved && hasBound(*solved))
      return *solved;
    return {Condition::Unsolved, wanted ? flag : negate(flag), {}};
  }

private:
  using Solution = std::optional<Condition>;

  Value negate(Value flag) { return b.bitXor(flag, b.i1(true)); }

  Condition forEveryKey(Value flag) {
    return {Condition::Below, b.select(flag, INT32_MAX, 0), {}};
  }

  static Solution joinSolved(bool needsAll, const Solution &x,
                             const Solution &y) {
    return x && y ? Solution(join(needsAll, {*x, *y})) : std::nullopt;
  }

  Solution takeApart(Value flag, bool wanted) {
    Operation *op = flag.getDefiningOp();
    if (++steps > kMaxSteps)
      return std::nullopt;
    if (isa<arith::AndIOp, arith::OrIOp>(op))
      return join(
          isa<arith::AndIOp>(op) == wanted,
          {solve(op->getOperand(0), wanted), solve(op->getOperand(1), wanted)});
    if (isa<arith::XOrIOp>(op) && matchPattern(op->getOperand(1), m_One()))
      return solve(op->getOperand(0), !wanted);
    if (isa<arith::XOrIOp>(op)) {
      // Each operand is in it twice, so a chain would double at every link.
      Condition either = choose(op->getOperand(0), {op->getOperand(1), !wanted},
                                {op->getOperand(1), wanted});
      return countRanges(either) <= kMaxRanges ? Solution(either)
                                               : std::nullopt;
    }
    if (auto select = dyn_cast<arith::SelectOp>(op))
      return choose(select.getCondition(), {select.getTrueValue(), wanted},
                    {select.getFalseValue(), wanted});
    if (auto compare = dyn_cast<arith::CmpIOp>(op))
      return solveComparison(compare, wanted);
    return std::nullopt;
  }

  /// Each side is a flag and what it must be.
  Condition choose(Value flag, std::pair<Value, bool> onTrue,
                   std::pair<Value, bool> onFalse) {
    return join(
        false,
        {join(true, {solve(flag, true), solve(onTrue.first, onTrue.second)}),
         join(true,
              {solve(flag, false), solve(onFalse.first, onFalse.second)})});
  }

  Solution solveComparison(arith::CmpIOp op, bool wanted) {
    LinearForm ahead = forms.get(op.getLhs()).plus(forms.get(op.getRhs()), -1);
    LinearForm behind = ahead.times(-1);
    using Predicate = arith::CmpIPredicate;
    Predicate predicate =
        wanted ? op.getPredicate() : arith::invertPredicate(op.getPredicate());
    switch (predicate) {
    case Predicate::sge:
      return solveNotNegative(ahead);
    case Predicate::sgt:
      return solveNotNegative(ahead.plus(-1));
    case Predicate::sle:
      return solveNotNegative(behind);
    case Predicate::slt:
      return solveNotNegative(behind.plus(-1));
    case Predicate::eq:
      return solveBoth(/*needsAll=*/true, ahead, behind);
    case Predicate::ne:
      return solveBoth(/*needsAll=*/false, ahead.plus(-1), behind.plus(-1));
    default:
      return std::nullopt;
    }
  }

  Solution solveBoth(bool needsAll, const LinearForm &x, const LinearForm &y) {
    Solution first = solveNotNegative(x);
    return joinSolved(needsAll, first, solveNotNegative(y));
  }

  Solution solveNotNegative(const LinearForm &form) {
    if (++steps > kMaxSteps || !form.isSmall())
      return std::nullopt;
    for (auto [value, factor] : form.terms) {
      Operation *op = value.getDefiningOp();
      if (!forms.varies(value) || !forms.isExact(value) ||
          !isa_and_nonnull<arith::MinSIOp, arith::MaxSIOp, math::AbsIOp>(op))
        continue;
      // A maximum is large enough if either side is, and small enough if both.
      LinearForm rest = form.without(value), x = forms.get(op->getOperand(0));
      LinearForm y =
          isa<math::AbsIOp>(op) ? x.times(-1) : forms.get(op->getOperand(1));
      return solveBoth(isa<arith::MinSIOp>(op) == (factor > 0),
                       rest.plus(x, factor), rest.plus(y, factor));
    }

    const auto *term = llvm::find_if(
        form.terms, [&](auto &term) { return forms.usesKey(term.first); });
    if (term == form.terms.end())
      return solveForQuery(form);
    auto [value, factor] = *term;
    LinearForm rest = form.without(value);
    if (value == function.getKey())
      return solveForKey(factor, rest);
    std::optional<Quotient> quotient = forms.asQuotient(value);
    if (!quotient || std::abs(factor) != 1)
      return std::nullopt;
    // x / d >= -r is x + d r >= 0, and x / d <= r is d r + d - 1 - x >= 0.
    int64_t slack = factor > 0 ? 0 : quotient->divisor - 1;
    return solveNotNegative(rest.times(quotient->divisor)
                                .plus(quotient->dividend, factor)
                                .plus(slack));
  }

  Solution solveForQuery(const LinearForm &form) {
    Value bound = buildBound(form.plus(1), 1);
    return bound ? Solution(forEveryKey(b.less(0, bound))) : std::nullopt;
  }

  /// `factor * key + rest >= 0`.
  Solution solveForKey(int64_t factor, const LinearForm &rest) {
    Value bound = factor > 0
                      ? buildBound(rest.times(-1).plus(factor - 1), factor)
                      : buildBound(rest.plus(-factor), -factor);
    if (!bound)
      return std::nullopt;
    return Condition{
        factor > 0 ? Condition::From : Condition::Below, bound, {}};
  }

  /// Whether `form` stays within 32 bits, as does a position near the diagonal.
  bool isPosition(const LinearForm &form) {
    return form.terms.size() <= 2 && llvm::isInt<28>(form.constant) &&
           llvm::all_of(form.terms, [&](auto &term) {
             return term.second == 1 && (term.first == function.getQuery() ||
                                         isa_and_nonnull<QueryOffsetOp>(
                                             term.first.getDefiningOp()));
           });
  }

  /// `form / divisor` as an i32 that compares with any key as that does. Null
  /// if it is not known to be monotonic.
  Value buildBound(const LinearForm &form, int64_t divisor) {
    if (!forms.isMonotonic(form))
      return nullptr;
    if (divisor == 1 && isPosition(form)) {
      Value sum = b.i32(0);
      for (Value value : llvm::make_first_range(form.terms))
        sum = b.add(value, sum);
      return b.add(sum, form.constant);
    }

    // Terms may wrap in this type, but their sum does not.
    Type type = b.getIntegerType(std::max<uint64_t>(
        llvm::PowerOf2Ceil(forms.getRange(form).getMinSignedBits()), 32));
    auto number = [&](int64_t n) -> Value {
      APInt bits(64, n, /*isSigned=*/true);
      return arith::ConstantIntOp::create(
          b, type, bits.sextOrTrunc(type.getIntOrFloatBitWidth()));
    };
    Value sum = number(form.constant);
    for (auto [value, factor] : form.terms)
      sum = b.add(b.mul(resize(value, type), number(factor)), sum);
    sum = b.max(sum, number(0));
    if (!type.isInteger(32)) {
      sum = b.min(sum, number(divisor * INT32_MAX));
      type = b.getI64Type();
    }
    return resize(b.div(resize(sum, type), number(divisor)), b.getI32Type());
  }

  Value resize(Value integer, Type type) {
    return convertScalarToDtype(b, b.getLoc(), integer, type,
                                /*isUnsignedCast=*/false);
  }

  ScalarFunction function;
  LinearForms forms;
  ScalarBuilder b;
  int64_t steps = 0;
};
} // namespace

Mask::Mask(ScalarFunction function, ScalarFunction scoreMod)
    : function(function), finite(FiniteMask::find(scoreMod)) {
  for (ScalarFunction own : {function, finite ? scoreMod : ScalarFunction()}) {
    if (!own)
      continue;
    usesHead |= !own.getHead().use_empty();
    usesBatch |=
        !llvm::all_of(own.getBatch().getUsers(), llvm::IsaPred<QueryOffsetOp>);
  }
  if (function)
    condition = Solver(function).solve(function.getResult(), /*wanted=*/true);
}

bool Mask::isSolved() const { return countRanges(condition) <= kMaxRanges; }

static int64_t countLeaves(const Condition &condition) {
  int64_t count = condition.value ? 1 : 0;
  for (const Condition &part : condition.parts)
    count += countLeaves(part);
  return count;
}

std::optional<int64_t> Mask::countBounds() const {
  return isSolved() ? std::optional(countLeaves(condition)) : std::nullopt;
}

std::optional<int64_t> fa4::countBounds(ScalarFunction function) {
  if (!function)
    return 0;
  Region &region = *function.getBody().getParent();
  OwningOpRef<Operation *> copy = region.getParentOp()->clone();
  Block &body = copy.get()->getRegion(region.getRegionNumber()).front();
  return Mask(ScalarFunction(&body)).countBounds();
}

bool fa4::areEquivalent(ScalarFunction x, ScalarFunction y) {
  if (!x || !y)
    return !x && !y;
  return OperationEquivalence::isRegionEquivalentTo(
      x.getBody().getParent(), y.getBody().getParent(),
      OperationEquivalence::IgnoreLocations);
}

#include "Formula.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::raising;

/// Beside any score that the kernels can tell from its neighbours, one this low
/// has a weight of zero.
constexpr double kNegligible = -5e8;

std::optional<double> Formula::getFloat() const {
  auto constant =
      get<TypedAttr>() ? dyn_cast<FloatAttr>(*get<TypedAttr>()) : nullptr;
  return constant ? std::optional(constant.getValueAsDouble()) : std::nullopt;
}

static bool isCast(const Formula &x) {
  return x.is<arith::ExtFOp, arith::TruncFOp>() &&
         x.type.getIntOrFloatBitWidth() >= 16;
}

namespace {
struct Scaled {
  size_t operand;
  double factor;
};
} // namespace

/// If `x` is a constant multiple of an operand.
static std::optional<Scaled> getScaled(const Formula &x) {
  if (isCast(x))
    return Scaled{0, 1};
  for (size_t own : {0, 1}) {
    if (!x.is<arith::MulFOp>() && !(x.is<arith::DivFOp>() && own == 0))
      continue;
    if (std::optional<double> constant = x.operands[1 - own].getFloat())
      return Scaled{own, x.is<arith::MulFOp>() ? *constant : 1 / *constant};
  }
  return std::nullopt;
}

Formula Formula::apply(Operation *op, std::vector<Formula> operands) {
  Type type = op->getResult(0).getType();
  auto constants = llvm::map_to_vector(operands, [](const Formula &x) {
    return x.get<TypedAttr>() ? Attribute(*x.get<TypedAttr>()) : Attribute();
  });
  if (TypedAttr constant = fold(op, constants))
    return {constant, type, {}};
  Formula result{op, type, std::move(operands)};
  std::optional<Scaled> scaled = getScaled(result);
  const Dot *dot =
      scaled ? result.operands[scaled->operand].get<Dot>() : nullptr;
  if (dot && std::isnormal(static_cast<float>(dot->factor * scaled->factor)))
    return {Dot{dot->factor * scaled->factor}, type, {}};
  return result;
}

namespace {
/// The coefficients of an integer in the indices.
struct Linear {
  int64_t query, key, constant;
};

class Separator {
public:
  /// Scores of at most `limit` count as hidden.
  Separator(const Index &query, const Index &key, double limit)
      : query(query), key(key), limit(limit) {}

  MaskedScore run(const Formula &score) {
    Formula rest = peel(score);
    return {std::move(rest), conditions, diagonal};
  }

private:
  bool hides(const Formula &x) const {
    return x.getFloat().value_or(0) <= limit;
  }

  /// `x` where it is not hidden.
  Formula peel(const Formula &x) {
    if (x.is<arith::SelectOp>() && !x.operands[0].find<Dot>())
      for (bool keeps : {true, false})
        if (hides(x.operands[keeps ? 2 : 1]))
          return require(x.operands[0], keeps), peel(x.operands[keeps ? 1 : 2]);

    std::vector<Formula> operands = x.operands;
    std::optional<Scaled> scaled = getScaled(x);
    if (x.is<arith::AddFOp>()) {
      for (Formula &operand : operands)
        operand = peel(operand);
      for (size_t own : {0, 1})
        if (operands[1 - own].getFloat() == 0)
          return operands[own];
    } else if (scaled &&
               (std::isinf(limit) ? scaled->factor > 0 : scaled->factor == 1)) {
      operands[scaled->operand] = peel(operands[scaled->operand]);
    } else if (isCausalBias(x)) {
      return {TypedAttr(FloatAttr::get(x.type, 0.0)), x.type, {}};
    } else {
      return x;
    }
    return Formula::apply(x.getOp(), std::move(operands));
  }

  void require(const Formula &flag, bool keeps) {
    auto isConstant = [](const Formula &x, bool value) {
      return x.get<TypedAttr>() &&
             cast<IntegerAttr>(*x.get<TypedAttr>()).getValue() == value;
    };
    if (isConstant(flag, keeps))
      return;
    if (flag.is<arith::XOrIOp>() && isConstant(flag.operands[1], true))
      return require(flag.operands[0], !keeps);
    if (keeps ? flag.is<arith::AndIOp>() : flag.is<arith::OrIOp>()) {
      for (const Formula &operand : flag.operands)
        require(operand, keeps);
      return;
    }
    auto isKept = [&](Attribute x, bool isBelow) {
      return (cast<IntegerAttr>(x).getValue() == keeps) == isBelow;
    };
    if (!takeDiagonal(solve(flag, keeps)) && !takeTriangle(flag, isKept))
      conditions.push_back({flag, keeps});
  }

  bool isCausalBias(const Formula &x) {
    return takeTriangle(x, [&](Attribute bias, bool isBelow) {
      double value = cast<FloatAttr>(bias).getValueAsDouble();
      return isBelow ? value == 0 : value <= limit;
    });
  }

  SmallVector<int64_t, 2> getCausalDiagonals() const {
    int64_t queries = getSize(query), keys = getSize(key);
    if (diagonal)
      return {*diagonal};
    if (ShapedType::isDynamic(queries) || ShapedType::isDynamic(keys))
      return {0};
    return {keys - queries, 0};
  }

  bool takeDiagonal(std::optional<int64_t> found) {
    if (!found || !llvm::is_contained(getCausalDiagonals(), *found))
      return false;
    diagonal = found;
    return true;
  }

  /// Takes `x` if it reads a constant whose elements `fit` a causal mask.
  bool takeTriangle(const Formula &x,
                    function_ref<bool(Attribute, bool isBelow)> fits) {
    const auto *captured = x.get<Captured>();
    DenseElementsAttr elements;
    if (!captured || !matchPattern(captured->tensor, m_Constant(&elements)) ||
        join(captured->at) != join({query, key}))
      return false;
    int64_t keys = getSize(key);
    return llvm::any_of(getCausalDiagonals(), [&](int64_t offset) {
      auto isRight = [&](auto element) {
        auto place = static_cast<int64_t>(element.index());
        return fits(element.value(), place % keys <= place / keys + offset);
      };
      return llvm::all_of(llvm::enumerate(elements.getValues<Attribute>()),
                          isRight) &&
             takeDiagonal(offset);
    });
  }

  std::optional<Linear> linearize(const Formula &x) const {
    if (!x.type.isIndex() && !x.type.isInteger(32) && !x.type.isInteger(64))
      return std::nullopt;
    if (const auto *index = x.get<Index>()) {
      bool isQuery = isSame(*index, query), isKey = isSame(*index, key);
      return isQuery != isKey ? std::optional(Linear{isQuery, isKey, 0})
                              : std::nullopt;
    }
    if (const auto *constant = x.get<TypedAttr>()) {
      int64_t value = cast<IntegerAttr>(*constant).getInt();
      return llvm::isInt<24>(value) ? std::optional(Linear{0, 0, value})
                                    : std::nullopt;
    }
    if (x.is<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp>())
      return linearize(x.operands[0]);
    if (x.is<arith::AddIOp, arith::SubIOp>())
      return combine(x, x.is<arith::AddIOp>() ? 1 : -1);
    return std::nullopt;
  }

  /// The first operand, plus or minus the second.
  std::optional<Linear> combine(const Formula &x, int64_t sign) const {
    std::optional<Linear> a = linearize(x.operands[0]),
                          b = linearize(x.operands[1]);
    if (!a || !b)
      return std::nullopt;
    return Linear{a->query + sign * b->query, a->key + sign * b->key,
                  a->constant + sign * b->constant};
  }

  /// `d` if the condition is `key <= query + d`.
  std::optional<int64_t> solve(const Formula &flag, bool keeps) const {
    using Predicate = arith::CmpIPredicate;
    auto compare = dyn_cast_if_present<arith::CmpIOp>(flag.getOp());
    std::optional<Linear> gap = compare ? combine(flag, -1) : std::nullopt;
    if (!gap)
      return std::nullopt;
    Predicate predicate = compare.getPredicate();
    predicate = keeps ? predicate : arith::invertPredicate(predicate);
    int64_t sign =
        predicate == Predicate::sle || predicate == Predicate::slt   ? 1
        : predicate == Predicate::sge || predicate == Predicate::sgt ? -1
                                                                     : 0;
    if (sign * gap->key != 1 || sign * gap->query != -1)
      return std::nullopt;
    bool isStrict = predicate == Predicate::slt || predicate == Predicate::sgt;
    return -sign * gap->constant - (isStrict ? 1 : 0);
  }

  const Index &query, &key;
  double limit;
  std::vector<Condition> conditions;
  std::optional<int64_t> diagonal;
};
} // namespace

MaskedScore raising::separateMasks(const Formula &score, const Index &query,
                                   const Index &key) {
  // A finite score hides a key only if its row has another, ordinary one.
  MaskedScore causal = Separator(query, key, kNegligible).run(score);
  if (causal.score.get<Dot>() && causal.conditions.empty() &&
      causal.diagonal.value_or(0) >= 0)
    return causal;
  return Separator(query, key, -INFINITY).run(score);
}

#include "Masks.h"

#include "fa4/Dialect/FA4/Analysis/Views.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::raising;

/// Beside any score that the kernels can tell from its neighbours, one this low
/// has a weight of zero.
constexpr double kNegligible = -5e8;

/// Null unless `x` reads a constant.
static DenseElementsAttr getElements(const Formula &x) {
  const auto *captured = x.get<Captured>();
  return captured ? readElements(findElements(captured->tensor)) : nullptr;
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
    return {std::move(rest), conditions, band, *findDiagonal(band)};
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
    std::optional<Formula::Scaled> scaled = x.getScaled();
    if (x.is<arith::AddFOp>()) {
      for (Formula &operand : operands)
        operand = peel(operand);
      for (size_t own : {0, 1})
        if (operands[1 - own].getFloat() == 0)
          return operands[own];
    } else if (scaled &&
               (std::isinf(limit) ? scaled->factor > 0 : scaled->factor == 1)) {
      operands[scaled->operand] = peel(operands[scaled->operand]);
    } else if (takeBias(x)) {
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
    if (!take(solve(flag, keeps)) && !takeFlags(flag, keeps))
      conditions.push_back({flag, keeps});
  }

  /// Nothing if no window is `wanted`.
  std::optional<int64_t> findDiagonal(const Band &wanted) const {
    int64_t queries = getSize(query), keys = getSize(key);
    SmallVector<int64_t, 2> diagonals = {0};
    if (ShapedType::isStatic(queries) && ShapedType::isStatic(keys))
      diagonals = {keys - queries, 0};
    llvm::erase_if(diagonals, [&](int64_t x) {
      return wanted.low.value_or(x) > x || wanted.high.value_or(x) < x;
    });
    if (wanted.high && llvm::is_contained(diagonals, *wanted.high))
      return wanted.high;
    return diagonals.empty() ? std::nullopt : std::optional(diagonals.front());
  }

  bool take(std::optional<Band> found) {
    if (!found)
      return false;
    Band both{std::max(band.low, found->low),
              band.high ? band.high : found->high};
    if (band.high && found->high)
      both.high = std::min(band.high, found->high);
    if (!findDiagonal(both))
      return false;
    band = both;
    return true;
  }

  bool takeFlags(const Formula &x, bool keeps) {
    DenseElementsAttr flags = getElements(x);
    return flags &&
           take(findBand(
               x, llvm::map_range(flags.getValues<bool>(), [&](bool flag) {
                 return std::optional(flag == keeps);
               })));
  }

  bool takeBias(const Formula &x) {
    DenseElementsAttr biases = getElements(x);
    auto isKept = [&](const APFloat &bias) -> std::optional<bool> {
      if (bias.isZero() || bias.convertToDouble() <= limit)
        return bias.isZero();
      return std::nullopt;
    };
    return biases &&
           take(findBand(x,
                         llvm::map_range(biases.getValues<APFloat>(), isKept)));
  }

  /// The band that the constant `x` keeps, whose elements say whether they are
  /// kept, or that they are no mask.
  template <typename Range>
  std::optional<Band> findBand(const Formula &x, Range elements) const {
    Index own = join(x.get<Captured>()->at), last = join({query, key});
    if (own.size() < last.size() ||
        ArrayRef(own).take_back(last.size()) != ArrayRef(last) ||
        ShapedType::isDynamic(getSize(last)))
      return std::nullopt;
    int64_t queries = getSize(query), keys = getSize(key), place = 0;
    // Whether each diagonal is kept, from the lowest on.
    std::vector<std::optional<bool>> diagonals(queries + keys - 1);
    for (std::optional<bool> isKept : elements) {
      std::optional<bool> &known =
          diagonals[place % keys - place / keys % queries + queries - 1];
      if (!isKept || known.value_or(*isKept) != isKept)
        return std::nullopt;
      known = isKept;
      ++place;
    }
    auto first = llvm::find(diagonals, true),
         end = std::find(first, diagonals.end(), false);
    if (first == end ||
        std::find(end, diagonals.end(), true) != diagonals.end())
      return std::nullopt;
    Band found;
    if (first != diagonals.begin())
      found.low = first - diagonals.begin() - (queries - 1);
    if (end != diagonals.end())
      found.high = end - diagonals.begin() - queries;
    return found;
  }

  std::optional<Linear> linearize(const Index &index, int64_t first) const {
    bool isQuery = isSame(index, query), isKey = isSame(index, key);
    return isQuery != isKey && llvm::isInt<24>(first)
               ? std::optional(Linear{isQuery, isKey, first})
               : std::nullopt;
  }

  std::optional<Linear> linearize(const Formula &x) const {
    if (!x.type.isIndex() && !x.type.isInteger(32) && !x.type.isInteger(64))
      return std::nullopt;
    if (const auto *index = x.get<Index>())
      return linearize(*index, 0);
    // JAX keeps some of its counters in constants.
    if (DenseElementsAttr elements = getElements(x)) {
      auto numbers = elements.getValues<APInt>();
      APInt first = *numbers.begin(), next = first;
      if (llvm::all_of(numbers,
                       [&](const APInt &number) { return number == next++; }))
        return linearize(join(x.get<Captured>()->at), first.getSExtValue());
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

  std::optional<Band> solve(const Formula &flag, bool keeps) const {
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
    if (sign == 0 || std::abs(gap->key) != 1 || gap->query != -gap->key)
      return std::nullopt;
    bool isStrict = predicate == Predicate::slt || predicate == Predicate::sgt;
    int64_t most = -sign * gap->constant - (isStrict ? 1 : 0);
    return sign * gap->key == 1 ? Band{std::nullopt, most}
                                : Band{-most, std::nullopt};
  }

  const Index &query, &key;
  double limit;
  std::vector<Condition> conditions;
  Band band;
};
} // namespace

static bool leavesEachRowAKey(const Band &band, int64_t queries, int64_t keys,
                              bool isSquare) {
  bool isStatic = ShapedType::isStatic(queries) && ShapedType::isStatic(keys);
  return band.high.value_or(0) >= 0 &&
         (!band.low || (isStatic ? queries + *band.low <= keys : isSquare));
}

MaskedScore raising::separateMasks(const Formula &score, const Index &query,
                                   const Index &key, bool isSquare) {
  // A finite score hides a key only if its row has another, ordinary one.
  MaskedScore finite = Separator(query, key, kNegligible).run(score);
  const Formula &rest = finite.score;
  if (!rest.find<Captured>() && !rest.find<Value>() && !rest.find<Index>() &&
      finite.conditions.empty() &&
      leavesEachRowAKey(finite.band, getSize(query), getSize(key), isSquare))
    return finite;
  return Separator(query, key, -INFINITY).run(score);
}

#include "Match.h"

#include "Candidates.h"
#include "Softmax.h"
#include "fa4/Dialect/FA4/IR/FA4.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::raising;

static bool isHalf(Type type) { return isa<BFloat16Type, Float16Type>(type); }

/// Regions have no `math` in 16 bits, which can be widened to f32, and take
/// affine maps as arithmetic.
static bool fitsRegion(Operation *op) {
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
    return apply.getAffineMap().getResult(0).isPureAffine();
  if (op->getNumResults() != 1 || op->getNumRegions() > 0)
    return false;
  OwningOpRef<Operation *> copy = op->clone();
  if (isa_and_nonnull<math::MathDialect>(op->getDialect()) &&
      isHalf(op->getResult(0).getType()))
    copy->getResult(0).setType(Float32Type::get(op->getContext()));
  return !findScalarObstacle(*copy);
}

/// The digits that the indices of `x` have.
static Index getDigits(const Formula &x) {
  SmallVector<Index> indices = llvm::map_to_vector(x.operands, getDigits);
  if (const auto *index = x.get<Index>())
    indices.push_back(*index);
  if (const auto *captured = x.get<Captured>())
    indices.append(captured->at);
  return join(indices);
}

namespace {
class Matcher {
public:
  explicit Matcher(Reader &reader) : reader(reader) {}

  bool match(Value output) {
    auto at = llvm::map_to_vector(
        cast<ShapedType>(output.getType()).getShape(),
        [&](int64_t size) { return reader.digits.count(size); });
    found.output = {output, at};
    // The division of the softmax may come after the product.
    Element result = reader.skipCasts(reader.read(output, at));
    auto late = matchDivision(reader, result);
    std::optional<Product> product = getProduct(late ? late->first : result);
    if (!product || !product->startsFromZero)
      return refuse(
          "the product with the softmax is not a sum of products from zero");
    found.column = product->over;
    if (found.column.empty())
      return refuse("there is only one key");
    SoftmaxMatcher matcher(reader, found.column);
    for (size_t own : {0, 1}) {
      Element weight = reader.skipCasts(product->factors[own]);
      if (std::optional<Softmax> softmax =
              late ? matcher.matchQuotient(weight, late->second)
                   : matcher.matchWeight(weight)) {
        found.powerScale = softmax->scale;
        return matchValue(product->factors[1 - own], product->loops) &&
               matchSinks(softmax->sink) && matchScore(softmax->score);
      }
    }
    if (matcher.sawOtherAxis)
      return refuse("the softmax is not over the axis that the product sums");
    return refuse("{0}", explainWeights(reader, product->factors));
  }

  Attention found;
  /// The first obstacle.
  std::string reason;

private:
  struct Product {
    Element factors[2];
    Index over;
    SmallVector<Index> loops;
    bool startsFromZero;
  };

  template <typename... Args>
  bool refuse(const char *format, Args &&...args) {
    if (reason.empty())
      reason = llvm::formatv(format, std::forward<Args>(args)...);
    return false;
  }

  std::optional<Product> getProduct(Element x) {
    x = reader.skipCasts(x);
    std::optional<Reduction> sum = reader.getReduction(x);
    Element term = sum ? reader.skipCasts(sum->term) : Element();
    if (!term.is<arith::MulFOp>() || !isa<arith::AddFOp>(sum->combiner))
      return std::nullopt;
    return Product{{reader.getOperand(term, 0), reader.getOperand(term, 1)},
                   sum->over,
                   x.at,
                   reader.isZero(sum->start)};
  }

  /// The earliest 16-bit tensor that `x` is, or with `scale` is a multiple of.
  std::optional<Captured> getStored(Element x, StringRef name, double *scale) {
    std::optional<Captured> stored;
    for (double factor = scale ? *scale : 1;
         std::isnormal(static_cast<float>(factor));) {
      if (x.tensor && isHalf(x.getType())) {
        stored = {x.tensor, x.at};
        if (scale)
          *scale = factor;
      }
      unsigned own = 0;
      if (scale && x.is<arith::MulFOp, arith::DivFOp>()) {
        own = x.is<arith::MulFOp>() && reader.getFloat(reader.getOperand(x, 0))
                  ? 1
                  : 0;
        double constant =
            reader.getFloat(reader.getOperand(x, 1 - own)).value_or(NAN);
        factor *= x.is<arith::MulFOp>() ? constant : 1 / constant;
      } else if (!x.is<arith::ExtFOp>()) {
        break;
      }
      x = reader.getOperand(x, own);
    }
    if (!stored && isHalf(x.getType()))
      refuse("the {0} is computed inside the product; raise before fusing "
             "elementwise ops",
             name);
    else if (!stored)
      refuse(
          "expected the {0} to be a tensor of 'bf16' or 'f16', but got '{1}'",
          name, x.getType());
    return stored;
  }

  bool matchValue(const Element &x, ArrayRef<Index> loops) {
    std::optional<Captured> value = getStored(x, "value", nullptr);
    if (value)
      found.value = *value;
    productLoops.assign(loops.begin(), loops.end());
    return value.has_value();
  }

  bool matchSinks(const std::optional<Element> &sink) {
    if (sink && !sink->tensor)
      return refuse("expected the sinks to be a tensor");
    if (sink)
      found.sinks = {sink->tensor, sink->at};
    return true;
  }

  bool matchProduct(const Element &x) {
    std::optional<Product> product = getProduct(x);
    if (!product)
      return false;
    size_t keyed = reader.dependsOn(product->factors[0], found.column) ? 0 : 1;
    double scale = 1;
    std::optional<Captured> query =
        getStored(product->factors[1 - keyed], "query", &scale);
    std::optional<Captured> key =
        getStored(product->factors[keyed], "key", &scale);
    // Any other product is a bias.
    if (!query || !key || !intersect(join(query->at), found.column).empty() ||
        intersect(join(key->at), found.column).empty())
      return false;
    found.query = *query, found.key = *key;
    found.channel = product->over;
    found.operandScale = scale;
    found.product = x.tensor.getDefiningOp();
    dot = x;
    return true;
  }

  /// What the product starts from is a bias.
  std::optional<Formula> describeProduct(const Element &x) {
    Formula product{Dot{1}, x.getType(), {}};
    std::optional<Reduction> sum = reader.getReduction(x);
    if (sum && reader.getFloat(sum->start) == 0)
      return product;
    std::optional<Formula> bias = sum ? describe(sum->start) : std::nullopt;
    return bias ? std::optional(Formula::apply(sum->combiner, {product, *bias}))
                : std::nullopt;
  }

  /// Captures the tensors whose elements a region could not compute.
  std::optional<Formula> describe(const Element &x) {
    Operation *op = x.getOp();
    if (TypedAttr constant = op ? nullptr : reader.getConstant(x))
      return Formula{constant, x.getType(), {}};
    if (!x.scalar && (found.product ? reader.isEqual(x, dot) : matchProduct(x)))
      return describeProduct(x);
    if (const Index *counter = x.getCounter())
      return Formula{*counter, x.getType(), {}};
    if (op && !reader.isExhausted() && fitsRegion(op)) {
      std::vector<Formula> operands;
      for (unsigned number : llvm::seq(op->getNumOperands()))
        if (std::optional<Formula> operand =
                describe(reader.getOperand(x, number)))
          operands.push_back(std::move(*operand));
      if (operands.size() == op->getNumOperands())
        return Formula::apply(op, std::move(operands));
    } else if (op) {
      unfit = op;
    }
    Type type = x.getType();
    if (x.scalar && !x.frame && isa<RankedTensorType>(x.scalar.getType()))
      return Formula{x.scalar, x.scalar.getType(), {}};
    if ((x.tensor && type.isIndex()) || !isRegionScalar(type))
      return refuse("a score_mod cannot read a tensor of '{0}'", type),
             std::nullopt;
    if (x.tensor)
      return Formula{Captured{x.tensor, x.at}, type, {}};
    return x.frame ? std::nullopt : std::optional(Formula{x.scalar, type, {}});
  }

  bool matchScore(const Element &x) {
    std::optional<Formula> score = describe(x);
    if (!score || !score->find<Dot>())
      return unfit ? refuse("'{0}' cannot be in a score_mod", unfit->getName())
                   : refuse("the scores do not come from a product of queries "
                            "and keys");
    if (!assignAxes(*score) || !checkIndices(*score))
      return false;
    std::optional<Polynomial> queries = findLength(found.query, found.row);
    found.scores = separateMasks(
        *score, found.row, found.column,
        queries && queries == findLength(found.key, found.column));
    return found.scores.score.find<Dot>() ||
           refuse("no score depends on the queries");
  }

  /// The length of the axis of `x` that `index` has to itself, if there is one.
  std::optional<Polynomial> findLength(const Captured &x, const Index &index) {
    for (auto [axis, own] : llvm::enumerate(x.at))
      if (isSame(own, index))
        return reader.sizes.get({x.tensor, static_cast<int64_t>(axis)});
    return std::nullopt;
  }

  /// Of the digits that the keys lack, the longest loop's count the queries.
  /// The others tell apart heads that share their keys.
  Index chooseRow(const Index &unshared, const Formula &score) const {
    Index row;
    auto getLength = [](const Index &x) {
      return static_cast<uint64_t>(getSize(x));
    };
    for (const Index &loop : productLoops)
      if (subtract(loop, unshared).empty() && getLength(loop) >= getLength(row))
        row = loop;

    // JAX folds a group's heads into that loop, but not into one axis of Q. The
    // queries are what a mask counts, and seldom share an axis with the heads.
    Index counted = getDigits(score), best;
    std::tuple<bool, bool, uint64_t> highest;
    for (const Index &axis : found.query.at) {
      Index own = intersect(axis, row);
      std::tuple rank(!intersect(own, counted).empty(), isSame(own, axis),
                      getLength(own));
      if (!own.empty() && rank > highest)
        std::tie(best, highest) = std::pair(own, rank);
    }
    return ShapedType::isDynamic(getSize(subtract(row, best))) ? row : best;
  }

  bool assignAxes(const Formula &score) {
    Index all = join(found.output.at), ofQuery = join(found.query.at);
    Index shared = intersect(ofQuery, join(found.key.at));
    shared = subtract(shared, found.channel);
    found.valueChannel = subtract(all, ofQuery);
    Index unshared = subtract(intersect(ofQuery, all), shared);
    found.row = chooseRow(unshared, score);
    found.member = subtract(unshared, found.row);
    bool hasBatch =
        shared.size() > 1 || ShapedType::isDynamic(getSize(shared)) ||
        (!shared.empty() && !intersect(shared, found.query.at.front()).empty());
    hasBatch =
        hasBatch && intersect(shared.front(), join(found.sinks.at)).empty();
    found.batch.assign(shared.begin(), shared.begin() + (hasBatch ? 1 : 0));
    found.kvHead = subtract(shared, found.batch);

    auto consistsOf = [](const Captured &x, ArrayRef<Index> axes) {
      Index own = join(x.at), wanted = join(axes);
      return std::is_permutation(own.begin(), own.end(), wanted.begin(),
                                 wanted.end());
    };
    if (!consistsOf(found.query, {shared, unshared, found.channel}) ||
        !consistsOf(found.key, {shared, found.column, found.channel}) ||
        !consistsOf(found.value, {shared, found.column, found.valueChannel}))
      return refuse("the key and the value are not shared by the same queries");
    if (found.sinks.tensor &&
        (found.sinks.at.empty() || !consistsOf(found.sinks, found.getHead())))
      return refuse("expected one sink for each head");
    if (ShapedType::isDynamic(getSize(found.getHead())))
      return refuse("expected a static number of heads");
    for (auto [dim, limit] : {std::pair(getSize(found.channel), kMaxHeadDim),
                              {getSize(found.valueChannel), kMaxValueDim}})
      if (dim <= 0 || dim > limit || dim % kHeadDimMultiple != 0)
        return refuse("expected each dim to be a static multiple of {0} up to "
                      "{1}, but got {2}",
                      kHeadDimMultiple, limit,
                      dim < 0 ? "?" : std::to_string(dim));
    Type type = getElementTypeOrSelf(found.query.tensor);
    if (type != getElementTypeOrSelf(found.key.tensor) ||
        type != getElementTypeOrSelf(found.value.tensor))
      return refuse(
          "expected the query, the key and the value to have one element type");
    Type result = getElementTypeOrSelf(found.output.tensor);
    if (!isHalf(result) && !result.isF32())
      return refuse(
          "expected a result of 'bf16', 'f16' or 'f32', but got '{0}'", result);
    return requireStaticWeights({found.row, found.column}) &&
           requireStaticWeights(found.query.at) &&
           requireStaticWeights(found.key.at) &&
           requireStaticWeights(found.value.at);
  }

  bool requireStaticWeights(ArrayRef<Index> indices) {
    return llvm::all_of(indices, hasStaticWeights) ||
           refuse("a reshape puts a dynamic axis inside another");
  }

  bool checkIndices(const Formula &x) {
    ArrayRef<Index> indices;
    if (const auto *index = x.get<Index>())
      indices = *index;
    if (const auto *captured = x.get<Captured>())
      indices = captured->at;
    if (!intersect(join(indices), found.valueChannel).empty())
      return refuse("the scores differ between the channels of the value");
    return requireStaticWeights(indices) &&
           llvm::all_of(x.operands,
                        [&](const Formula &y) { return checkIndices(y); });
  }

  Reader &reader;
  /// The axes of the last product's result.
  SmallVector<Index> productLoops;
  Element dot;
  /// The last op that had to be left out of a region.
  Operation *unfit = nullptr;
};
} // namespace

llvm::Expected<Attention> raising::matchAttention(Reader &reader,
                                                  Value output) {
  Matcher matcher(reader);
  if (matcher.match(output))
    return std::move(matcher.found);
  return llvm::createStringError(reader.isExhausted()
                                     ? "the scores take too many ops to follow"
                                     : matcher.reason);
}

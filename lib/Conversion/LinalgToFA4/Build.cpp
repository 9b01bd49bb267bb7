#include "Build.h"

#include "Skipping.h"
#include "fa4/Dialect/FA4/Analysis/Views.h"
#include "fa4/Dialect/FA4/IR/FA4.h"
#include "fa4/Support/ScalarBuilder.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::raising;

namespace {
class RegionBuilder {
public:
  /// The score is `dotFactor` times the dot.
  RegionBuilder(Location loc, Region &region, const Attention &found,
                std::optional<double> dotFactor)
      : b(loc, loc.getContext()),
        axes{flatten(found.batch), found.getHead(), flatten(found.row),
             flatten(found.column)},
        dotFactor(dotFactor.value_or(1)) {
    SmallVector<Type> types(ScalarFunction::kIndices, b.getI32Type());
    if (dotFactor)
      types.insert(types.begin(), b.getF32Type());
    function = ScalarFunction(b.createBlock(
        &region, {}, types, SmallVector<Location>(types.size(), b.getLoc())));
  }

  void yieldScore(const Formula &score, double factor) {
    Value wide = convert(build(score), b.getF32Type());
    YieldOp::create(
        b, factor == 1 ? wide : arith::MulFOp::create(b, wide, b.f32(factor)));
  }

  void yieldMask(ArrayRef<Condition> conditions) {
    Value all;
    for (const Condition &condition : conditions) {
      Value keep = build(condition.flag);
      if (!condition.keeps)
        keep = b.bitXor(keep, b.i1(true));
      all = all ? b.bitAnd(all, keep) : keep;
    }
    YieldOp::create(b, all);
  }

private:
  Value convert(Value x, Type type) {
    return convertScalarToDtype(b, b.getLoc(), x, type,
                                /*isUnsignedCast=*/false);
  }

  /// Takes from `digits` as many as are in a row in one of the region's
  /// indices, and appends them to `number`, which may be null.
  Value appendRun(Value number, ArrayRef<Digit *> &digits) {
    const Index *axis = llvm::find_if(axes, [&](const Index &x) {
      return llvm::is_contained(x, digits.front());
    });
    const auto *first = llvm::find(*axis, digits.front());
    const auto *end =
        std::mismatch(first, axis->end(), digits.begin(), digits.end()).first;
    ArrayRef<Digit *> run(first, end);
    digits = digits.drop_front(run.size());

    Value value = function.getIndices()[axis - std::begin(axes)];
    if (end != axis->end())
      value = b.div(value, getSize({end, axis->end()}));
    if (first != axis->begin())
      value = b.rem(value, getSize(run));
    return number ? b.add(b.mul(number, getSize(run)), value) : value;
  }

  Value buildIndex(const Index &index) {
    Index all = flatten(index);
    Value number;
    for (ArrayRef<Digit *> digits = all; !digits.empty();)
      number = appendRun(number, digits);
    if (!number)
      return arith::ConstantIndexOp::create(b, 0);
    return arith::IndexCastOp::create(b, b.getIndexType(), number);
  }

  Value build(const Formula &x) {
    if (const auto *dot = x.get<Dot>()) {
      Value score = function.getScore();
      if (dot->factor != dotFactor)
        score = arith::MulFOp::create(b, score, b.f32(dot->factor / dotFactor));
      return convert(score, x.type);
    }
    if (const auto *constant = x.get<TypedAttr>())
      return arith::ConstantOp::create(b, *constant);
    if (const auto *index = x.get<Index>())
      return buildIndex(*index);
    if (const auto *read = x.get<Captured>()) {
      auto extract = tensor::ExtractOp::create(
          b, read->tensor, llvm::map_to_vector(read->at, [&](const Index &i) {
            return buildIndex(i);
          }));
      extract->setAttr(kInBoundsAttrName, b.getUnitAttr());
      return extract;
    }
    if (const auto *outer = x.get<Value>())
      return *outer;

    bool widens = isa<math::MathDialect>(x.getOp()->getDialect()) &&
                  isa<BFloat16Type, Float16Type>(x.type);
    auto operands =
        llvm::map_to_vector(x.operands, [&](const Formula &operand) {
          Value value = build(operand);
          return widens ? convert(value, b.getF32Type()) : value;
        });
    if (auto apply = dyn_cast<affine::AffineApplyOp>(x.getOp())) {
      AffineMap map = apply.getAffineMap();
      return affine::expandAffineExpr(
          b, b.getLoc(), map.getResult(0),
          ArrayRef(operands).take_front(map.getNumDims()),
          ArrayRef(operands).drop_front(map.getNumDims()));
    }
    Operation *copy = b.clone(*x.getOp());
    copy->setOperands(operands);
    if (widens)
      copy->getResult(0).setType(b.getF32Type());
    return widens ? convert(copy->getResult(0), x.type) : copy->getResult(0);
  }

  ScalarBuilder b;
  ScalarFunction function;
  Index axes[ScalarFunction::kIndices];
  double dotFactor;
};
} // namespace

static Value buildSinks(ImplicitLocOpBuilder &b, const Attention &found) {
  Value sinks = found.sinks.tensor;
  Type f32 = b.getF32Type();
  auto convert = [&](const APFloat &x) {
    return APFloat(static_cast<float>(x.convertToDouble())).bitcastToAPInt();
  };
  if (DenseElementsAttr elements = readElements(findElements(sinks))) {
    sinks = arith::ConstantOp::create(
        b, cast<DenseFPElementsAttr>(elements).mapValues(f32, convert));
  } else if (getElementTypeOrSelf(sinks) != f32) {
    Value wide = tensor::EmptyOp::create(
        b, tensor::getMixedSizes(b, b.getLoc(), sinks), f32);
    sinks = linalg::CopyOp::create(b, sinks, wide).getResult(0);
  }
  return rearrange(b, sinks, found.sinks.at, found.getHead());
}

static void setBand(AttentionOp op, const Attention &found) {
  auto [low, high] = found.scores.band;
  int64_t diagonal = found.scores.diagonal, queries = getSize(found.row),
          keys = getSize(found.column);
  op.setCausal(high == diagonal);
  if (low || (high && high != diagonal))
    op.setWindow(ArrayRef<int64_t>{low ? diagonal - *low : -1,
                                   high ? *high - diagonal : -1});
  if ((low || high) && diagonal == 0 &&
      (ShapedType::isDynamic(queries) || queries != keys))
    op.setAlign(Align::TopLeft);
}

void raising::assertAssumptions(ImplicitLocOpBuilder &b, Reader &reader) {
  SmallVector<Polynomial> asserted;
  for (auto [own, wanted] : reader.assumed) {
    Polynomial gap = reader.sizes.get(own) - reader.sizes.get(wanted);
    if (llvm::is_contained(asserted, gap))
      continue;
    asserted.push_back(gap);
    Value size = b.createOrFold<tensor::DimOp>(own.tensor, own.number);
    Value isEqual = arith::CmpIOp::create(
        b, arith::CmpIPredicate::eq, size,
        b.createOrFold<tensor::DimOp>(wanted.tensor, wanted.number));
    cf::AssertOp::create(
        b, isEqual,
        "the operands of attention must agree in their dynamic sizes");
  }
}

Value raising::buildAttention(ImplicitLocOpBuilder &b, const Attention &found) {
  auto arrange = [&](const Captured &x, ArrayRef<Index> axes) {
    return rearrange(b, x.tensor, x.at, axes);
  };
  Index head = found.getHead();
  Index outputAxes[] = {found.batch, found.row, head, found.valueChannel};
  OperationState state(b.getLoc(), AttentionOp::getOperationName());
  Value query =
      arrange(found.query, {found.batch, found.row, head, found.channel});
  Value key = arrange(found.key,
                      {found.batch, found.column, found.kvHead, found.channel});
  Value value = arrange(found.value, {found.batch, found.column, found.kvHead,
                                      found.valueChannel});
  Type type = RankedTensorType::get(llvm::map_to_vector(outputAxes, getSize),
                                    getElementTypeOrSelf(found.output.tensor));
  AttentionOp::build(b, state, type, query, key, value);

  const MaskedScore &scores = found.scores;
  double dotFactor = scores.score.find<Dot>()->factor;
  if (!scores.score.get<Dot>())
    RegionBuilder(b.getLoc(), *state.addRegion(), found, dotFactor)
        .yieldScore(scores.score, found.powerScale);
  else
    dotFactor *= found.powerScale;
  if (!scores.conditions.empty())
    RegionBuilder(b.getLoc(), *state.addRegion(), found, std::nullopt)
        .yieldMask(scores.conditions);

  Value sinks = found.sinks.tensor ? buildSinks(b, found) : Value();
  auto attention = cast<AttentionOp>(b.create(state));
  attention.setScaleAttr(
      b.getF32FloatAttr(static_cast<float>(dotFactor * found.operandScale)));
  if (sinks)
    attention.getSinksMutable().assign(sinks);
  setBand(attention, found);
  chooseSkipping(attention);
  Value result =
      rearrange(b, attention.getOutput(), outputAxes, found.output.at);
  return b.createOrFold<tensor::CastOp>(found.output.tensor.getType(), result);
}

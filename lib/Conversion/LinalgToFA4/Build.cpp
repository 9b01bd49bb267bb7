#include "Build.h"

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "fa4/Support/ScalarBuilder.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::raising;

namespace {
class RegionBuilder {
public:
  /// `outside` stands before the op. The score is `dotFactor` times the dot.
  RegionBuilder(ImplicitLocOpBuilder &outside, Region &region,
                const Attention &found, std::optional<double> dotFactor)
      : outside(outside), b(outside.getLoc(), outside.getContext()),
        axes{flatten(found.batch), found.getHead(), flatten(found.row),
             flatten(found.column)},
        dotFactor(dotFactor.value_or(1)) {
    SmallVector<Type> types(ScalarFunction::kIndices, b.getI32Type());
    if (dotFactor)
      types.insert(types.begin(), b.getF32Type());
    function = ScalarFunction(b.createBlock(
        &region, {}, types, SmallVector<Location>(types.size(), b.getLoc())));
  }

  void yieldScore(const Formula &score) {
    YieldOp::create(b, convert(build(score), b.getF32Type()));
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

  /// A region captures only tensors.
  Value capture(Value x) {
    if (isa<TensorType>(x.getType()))
      return x;
    if (x.getType().isIndex())
      return arith::IndexCastOp::create(
          b, x.getType(),
          capture(arith::IndexCastOp::create(outside, b.getI64Type(), x)));
    Value tensor = tensor::FromElementsOp::create(
        outside, RankedTensorType::get({}, x.getType()), x);
    return tensor::ExtractOp::create(b, tensor, ValueRange());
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
    if (const auto *read = x.get<Captured>())
      return tensor::ExtractOp::create(
          b, read->tensor, llvm::map_to_vector(read->at, [&](const Index &i) {
            return buildIndex(i);
          }));
    if (const auto *outer = x.get<Value>())
      return capture(*outer);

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

  ImplicitLocOpBuilder &outside;
  ScalarBuilder b;
  ScalarFunction function;
  Index axes[ScalarFunction::kIndices];
  double dotFactor;
};
} // namespace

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
    RegionBuilder(b, *state.addRegion(), found, dotFactor)
        .yieldScore(scores.score);
  if (!scores.conditions.empty())
    RegionBuilder(b, *state.addRegion(), found, std::nullopt)
        .yieldMask(scores.conditions);

  auto attention = cast<AttentionOp>(b.create(state));
  attention.setScaleAttr(
      b.getF32FloatAttr(static_cast<float>(dotFactor * found.operandScale)));
  attention.setCausal(scores.diagonal.has_value());
  int64_t queries = getSize(found.row);
  if (scores.diagonal == 0 &&
      (ShapedType::isDynamic(queries) || queries != getSize(found.column)))
    attention.setAlign(Align::TopLeft);
  Value result =
      rearrange(b, attention.getOutput(), outputAxes, found.output.at);
  return b.createOrFold<tensor::CastOp>(found.output.tensor.getType(), result);
}

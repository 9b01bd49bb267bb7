#include "Forward/ValueProduct.h"

#include "Kernel/Functions.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

static Value round(ScalarBuilder &b, Value weights, Type element) {
  return ConvertOp::create(b, getTileType(weights).clone(element),
                           b.getStringAttr("p"), weights);
}

static Value rescale(ScalarBuilder &b, Value output, Value factors) {
  return ScaleRowsOp::create(b, b.getStringAttr("rescale"), output, factors);
}

namespace {
class ByKeys : public ValueProduct {
public:
  ByKeys(ScalarBuilder &b, OperandLoader &loader, WeightFormat format)
      : b(b), loader(loader), format(format) {}

  WeightFormat getWeightFormat() const override { return format; }

  Value accumulate(Value output, Value decay, Value weights,
                   Position position) override {
    Value rounded = round(b, weights, format.type);
    output = rescale(b, output, decay);
    return DotOp::create(b, output.getType(), "pv", rounded,
                         loader.loadValue(position.firstKey).tile,
                         /*transposed=*/false, output, ValueRange());
  }

  Value getScale(Value) override { return loader.getValueScale(); }

private:
  ScalarBuilder &b;
  OperandLoader &loader;
  WeightFormat format;
};

/// The output is kept in units of the latest group's global scale.
class ByGroups : public ValueProduct {
public:
  ByGroups(ScalarBuilder &b, const AttentionInputs &inputs,
           const WorkItem &item, OperandLoader &loader, Scores &scores)
      : b(b), inputs(inputs), views(inputs.valueGroups), item(item),
        loader(loader), scores(scores) {}

  WeightFormat getWeightFormat() const override {
    if (!views.scales)
      return {getViewType(views.codes).getElementType()};
    return {getViewType(views.scales).getElementType(),
            getInfo(QuantFormat::NVFP4).largestCode, inputs.isSoftmaxFast};
  }

  Value accumulate(Value output, Value decay, Value weights,
                   Position position) override {
    Value group = findGroup(position.firstKey);
    Factor rounded = quantize(weights);
    if (views.globalScales) {
      Value previous = loadScaleBefore(position.iteration);
      Value change = divide(previous, loadScale(group));
      auto apply = [&](ArrayRef<Value> x, Value) {
        return arith::MulFOp::create(b, x[0], change);
      };
      decay =
          buildMap(b, getTileType(decay).getShape(), decay, apply, "regroup");
    }
    output = rescale(b, output, decay);
    Value codes = load("v", views.codes, group);
    SmallVector<Value> scales;
    if (views.scales)
      scales = {rounded.scales, load("v_mma_scales", views.scales, group)};
    return DotOp::create(b, output.getType(), "pv", rounded.tile, codes,
                         /*transposed=*/true, output, scales);
  }

  Value getScale(Value trips) override {
    Value given = loader.getValueScale();
    return views.globalScales
               ? b.createOrFold<arith::MulFOp>(loadScaleBefore(trips), given)
               : given;
  }

private:
  Value findGroup(Value firstKey) {
    return numberGroup(b, item.keys,
                       getCapacity(b, inputs.index, inputs.key.data),
                       item.batch, firstKey);
  }

  Value loadScale(Value group) {
    return LoadScalarOp::create(b, views.globalScales,
                                ValueRange{group, item.kvHead}, b.f32(1));
  }

  /// The first iteration has no output yet, so any scale will do for it.
  Value loadScaleBefore(Value iteration) {
    return loadScale(
        findGroup(scores.findFirstKey(b.max(b.sub(iteration, 1), 0))));
  }

  /// Both are powers of two, so their exponents can be subtracted.
  Value divide(Value x, Value y) {
    auto bits = [&](Value z) {
      return b.createOrFold<arith::BitcastOp>(b.getI32Type(), z);
    };
    Value difference = b.sub(bits(x), bits(y));
    return arith::BitcastOp::create(b, b.getF32Type(),
                                    b.add(difference, bits(b.f32(1))));
  }

  Value load(StringRef anchor, Value view, Value group) {
    ViewType type = getViewType(view);
    Value zero = b.i32(0);
    return LoadOp::create(
        b,
        RankedTensorType::get(type.getShape().take_back(2),
                              type.getElementType()),
        anchor, view, ValueRange{group, item.kvHead, zero, zero}, /*axis=*/2,
        /*valid=*/nullptr, /*aligned=*/view == views.codes);
  }

  Factor quantize(Value weights) {
    if (!views.scales)
      return {round(b, weights, getWeightFormat().type), nullptr};
    auto like = [&](Value view) {
      ViewType type = getViewType(view);
      return RankedTensorType::get(
          {getTileType(weights).getDimSize(0), type.getShape().back()},
          type.getElementType());
    };
    auto op = tile::QuantizeOp::create(b, like(views.codes), like(views.scales),
                                       "p", weights, b.f32(1));
    return {op.getCodes(), op.getScales()};
  }

  ScalarBuilder &b;
  const AttentionInputs &inputs;
  const ValueGroups &views;
  const WorkItem &item;
  OperandLoader &loader;
  Scores &scores;
};
} // namespace

std::unique_ptr<ValueProduct> ValueProduct::byKeys(ScalarBuilder &b,
                                                   OperandLoader &loader,
                                                   WeightFormat weights) {
  return std::make_unique<ByKeys>(b, loader, weights);
}

std::unique_ptr<ValueProduct>
ValueProduct::byGroups(ScalarBuilder &b, const AttentionInputs &inputs,
                       const WorkItem &item, OperandLoader &loader,
                       Scores &scores) {
  return std::make_unique<ByGroups>(b, inputs, item, loader, scores);
}

#include "Softmax.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::raising;

static Element getOperand(Reader &reader, const Element &x, unsigned number) {
  return reader.skipCasts(reader.getOperand(x, number));
}

template <typename Op>
static Op getStoredBy(const Element &x) {
  return x.scalar ? nullptr : x.tensor.getDefiningOp<Op>();
}

std::optional<std::pair<Element, Element>>
raising::matchDivision(Reader &reader, const Element &x) {
  if (x.is<arith::DivFOp>())
    return std::pair(getOperand(reader, x, 0), getOperand(reader, x, 1));
  if (!x.is<arith::MulFOp>())
    return std::nullopt;
  for (unsigned own : {0, 1})
    if (Element inverse = getOperand(reader, x, 1 - own);
        inverse.is<arith::DivFOp>() &&
        reader.getFloat(getOperand(reader, inverse, 0)) == 1)
      return std::pair(getOperand(reader, x, own),
                       getOperand(reader, inverse, 1));
  return std::nullopt;
}

bool SoftmaxMatcher::requireOverKeys(bool isOverKeys) {
  sawOtherAxis |= !isOverKeys;
  return isOverKeys;
}

/// PyTorch gives zeros for such a row, as fa4 does.
bool SoftmaxMatcher::saysAllHidden(const Element &flag, const Element &score) {
  if (reader.dependsOn(flag, keys))
    return false;
  std::optional<Reduction> all = reader.getReduction(flag, &keys);
  if (!all || !isa<arith::AndIOp>(all->combiner) ||
      reader.getConstant(all->start) !=
          BoolAttr::get(flag.getType().getContext(), true))
    return false;
  auto compare = dyn_cast_if_present<arith::CmpFOp>(all->term.getOp());
  return compare && compare.getPredicate() == arith::CmpFPredicate::OEQ &&
         reader.getFloat(getOperand(reader, all->term, 1)) == -INFINITY &&
         reader.isEqual(getOperand(reader, all->term, 0),
                        reader.skipCasts(score));
}

std::optional<Softmax> SoftmaxMatcher::matchWeight(const Element &x) {
  if (x.is<arith::SelectOp>() &&
      reader.getFloat(getOperand(reader, x, 1)) == 0) {
    std::optional<Softmax> softmax = matchWeight(getOperand(reader, x, 2));
    return softmax && saysAllHidden(getOperand(reader, x, 0), softmax->score)
               ? softmax
               : std::nullopt;
  }
  if (auto softmax = getStoredBy<linalg::SoftmaxOp>(x)) {
    if (!requireOverKeys(isSame(x.at[softmax.getDimension()], keys)))
      return std::nullopt;
    return Softmax{reader.read(softmax.getInput(), x.at)};
  }
  if (getStoredBy<tensor::ExtractSliceOp>(x))
    return matchWithSink(x);
  auto sides = matchDivision(reader, x);
  return sides ? matchQuotient(sides->first, sides->second) : std::nullopt;
}

std::optional<Softmax> SoftmaxMatcher::matchQuotient(const Element &power,
                                                     const Element &total) {
  // That is how torch-mlir spells `exp2`.
  bool isPow = power.is<math::PowFOp>() &&
               reader.getFloat(getOperand(reader, power, 0)) == 2.0;
  if (!(isPow || power.is<math::ExpOp, math::Exp2Op>()) ||
      !requireOverKeys(!reader.dependsOn(total, keys)))
    return std::nullopt;
  auto isSumOfPowers = [&](const Element &x) {
    std::optional<Reduction> sum = reader.getSum(x, &keys);
    return sum && reader.isEqual(power, reader.skipCasts(sum->term));
  };
  // What is subtracted from a whole row only keeps the powers in range.
  auto isShifted = [&](const Element &x) {
    return x.is<arith::SubFOp>() &&
           !reader.dependsOn(getOperand(reader, x, 1), keys);
  };
  Element gap = getOperand(reader, power, isPow ? 1 : 0);
  double scale = power.is<math::ExpOp>() ? 1 : llvm::numbers::ln2;
  for (unsigned own : {0, 1}) {
    if (!gap.is<arith::MulFOp>() || !isShifted(getOperand(reader, gap, own)))
      continue;
    if (double factor =
            reader.getFloat(getOperand(reader, gap, 1 - own)).value_or(0);
        factor > 0) {
      scale *= factor;
      gap = getOperand(reader, gap, own);
    }
  }
  Softmax found{isShifted(gap) ? reader.getOperand(gap, 0) : gap, scale};
  if (isSumOfPowers(total))
    return found;

  // A sink's power, with the same shift, may be added to the sum.
  for (unsigned own : {0, 1}) {
    if (!total.is<arith::AddFOp>() || scale != 1 || !isShifted(gap))
      break;
    Element other = getOperand(reader, total, 1 - own);
    Element sink =
        other.is<math::ExpOp>() ? getOperand(reader, other, 0) : other;
    if (!other.is<math::ExpOp>() || !sink.is<arith::SubFOp>() ||
        !reader.isEqual(getOperand(reader, sink, 1),
                        getOperand(reader, gap, 1)) ||
        !isSumOfPowers(getOperand(reader, total, own)))
      continue;
    found.sink = getOperand(reader, sink, 0);
    return found;
  }
  return std::nullopt;
}

/// The softmax of the scores and a sink side by side, of which `x` leaves out
/// the sink.
std::optional<Softmax> SoftmaxMatcher::matchWithSink(const Element &x) {
  auto slice = getStoredBy<tensor::ExtractSliceOp>(x);
  const Index *place =
      llvm::find_if(x.at, [&](const Index &own) { return isSame(own, keys); });
  if (place == x.at.end() || !slice.hasUnitStride() ||
      slice.getDroppedDims().any())
    return std::nullopt;
  SymbolicSizes &sizes = reader.sizes;
  int64_t axis = place - x.at.begin();
  for (int64_t other : llvm::seq(slice.getType().getRank()))
    if (sizes.get({slice, other}) + (other == axis ? 1 : 0) !=
        sizes.get({slice.getSource(), other}))
      return std::nullopt;

  SmallVector<Index> at = x.at;
  Index all = at[axis] =
      reader.digits.count(slice.getSourceType().getDimSize(axis));
  std::optional<Softmax> found =
      SoftmaxMatcher(reader, all)
          .matchWeight(reader.skipCasts(reader.read(slice.getSource(), at)));
  if (!found || found->sink || found->scale != 1)
    return std::nullopt;
  Element both = reader.skipCasts(found->score);
  while (both.is<arith::SubFOp>() &&
         !reader.dependsOn(getOperand(reader, both, 1), all))
    both = getOperand(reader, both, 0);

  auto concat = getStoredBy<tensor::ConcatOp>(both);
  Polynomial first = sizes.get(slice.getMixedOffsets()[axis]);
  if (!concat || concat.getInputs().size() != 2 ||
      !isSame(both.at[concat.getDim()], all) || (first != 0 && first != 1))
    return std::nullopt;
  Value scores = concat.getInputs()[first == 0 ? 0 : 1],
        sinks = concat.getInputs()[first == 0 ? 1 : 0];
  if (cast<ShapedType>(sinks.getType()).getDimSize(concat.getDim()) != 1)
    return std::nullopt;
  both.at[concat.getDim()] = {};
  found->sink = reader.skipCasts(reader.read(sinks, both.at));
  both.at[concat.getDim()] = keys;
  found->score = reader.read(scores, both.at);
  return found;
}

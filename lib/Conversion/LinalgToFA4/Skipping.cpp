#include "Skipping.h"

#include "fa4/Dialect/FA4/Analysis/FiniteMask.h"
#include "fa4/Dialect/FA4/Analysis/Views.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fa4;

/// No model has a bias this low that is not meant as a mask.
constexpr double kMeantToHide = -9e3;

static double getLowest(tensor::ExtractOp read) {
  DenseElementsAttr elements =
      readElements(findElements(stripViews(read.getTensor())));
  if (!elements)
    return APFloat::getLargest(
               cast<FloatType>(read.getType()).getFloatSemantics(),
               /*Negative=*/true)
        .convertToDouble();
  double lowest = 0;
  for (const APFloat &element : elements.getValues<APFloat>())
    lowest = std::min(lowest, element.convertToDouble());
  return lowest;
}

/// The lowest of the constants, and of what may be read for a key.
static double findLowest(ScalarFunction function) {
  DenseSet<Value> ofKey = {function.getKey()};
  double lowest = 0;
  for (Operation &op : function.getBody().without_terminator()) {
    bool usesKey = llvm::any_of(op.getOperands(),
                                [&](Value x) { return ofKey.contains(x); });
    if (usesKey)
      ofKey.insert(op.getResult(0));
    if (FloatAttr constant; matchPattern(&op, m_Constant(&constant)))
      lowest = std::min(lowest, constant.getValueAsDouble());
    if (auto read = dyn_cast<tensor::ExtractOp>(op);
        read && usesKey && isa<FloatType>(read.getType()))
      lowest = std::min(lowest, getLowest(read));
  }
  return lowest;
}

void raising::chooseSkipping(AttentionOp op) {
  ScalarFunction function = op.getScoreMod();
  double lowest =
      function && !function.getKey().use_empty() ? findLowest(function) : 0;
  if (lowest > kMeantToHide)
    return;
  StringRef reason;
  if (lowest > FiniteMask::kHidden)
    reason = "a large score could outweigh it; hide keys with minus infinity, "
             "or with the lowest 'bf16' or 'f32'";
  else if (!FiniteMask::find(function))
    reason = "it is not the last thing to change the scores";
  else if (!function.getHead().use_empty())
    reason =
        "it differs between heads, so that classifying it would cost too much";
  op.setFiniteMask(reason.empty());
  if (!reason.empty())
    emitRemark(op.getLoc(),
               "raised, but no tile is skipped for a finite mask: ")
        << reason;
}

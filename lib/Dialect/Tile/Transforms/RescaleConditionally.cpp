#include "fa4/Dialect/Tile/Transforms/Passes.h"

#include "fa4/Support/ScalarBuilder.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::fa4::tile {
#define GEN_PASS_DEF_RESCALECONDITIONALLYPASS
#include "fa4/Dialect/Tile/Transforms/Passes.h.inc"

/// Whether `factors` is a power of previous - new of a running maximum, and so
/// is exactly 1 while the maximum stays.
static bool followsRunningMax(Value factors) {
  auto exp = factors.getDefiningOp<math::Exp2Op>();
  if (!exp)
    return false;
  auto scaled = exp.getOperand().getDefiningOp<arith::MulFOp>();
  auto gap = (scaled ? scaled.getLhs() : exp.getOperand())
                 .getDefiningOp<arith::SubFOp>();
  auto max = gap ? gap.getRhs().getDefiningOp<RunningMaxOp>() : nullptr;
  return max && max.getPrevious() == gap.getLhs();
}

static void letLag(RunningMaxOp max, int64_t slack) {
  ScalarBuilder b(max.getLoc(), max);
  Value rise = arith::SubFOp::create(b, max.getCandidate(), max.getPrevious());
  auto lag = static_cast<double>(slack);
  if (FloatAttr headroom = max.getHeadroomAttr())
    lag = std::min(lag, headroom.getValueAsDouble());
  Value limit = BroadcastOp::create(b, max.getType(), b.f32(lag));
  Value tooFar =
      arith::CmpFOp::create(b, arith::CmpFPredicate::UGT, rise, limit);
  Value lagging =
      arith::SelectOp::create(b, tooFar, max.getCandidate(), max.getPrevious());
  max.replaceAllUsesWith(lagging);
  max.erase();
}

namespace {
struct RescaleConditionally
    : impl::RescaleConditionallyPassBase<RescaleConditionally> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    std::optional<int64_t> slack =
        takeFromSchedule(kernel, &Schedule::rescaleSlack);
    if (!slack || *slack == 0)
      return;
    kernel.walk([](ScaleRowsOp rescale) {
      if (!rescale.getAddend() && followsRunningMax(rescale.getFactors()))
        rescale.setMostlyOnes(true);
    });
    kernel.walk([&](RunningMaxOp max) { letLag(max, *slack); });
  }
};
} // namespace
} // namespace mlir::fa4::tile

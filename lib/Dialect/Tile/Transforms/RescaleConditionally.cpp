#include "fa4/Dialect/Tile/Transforms/Passes.h"

namespace mlir::fa4::tile {
#define GEN_PASS_DEF_RESCALECONDITIONALLYPASS
#include "fa4/Dialect/Tile/Transforms/Passes.h.inc"

static void markMostlyOnes(Value factors) {
  for (Operation *user : factors.getUsers()) {
    if (auto rescale = dyn_cast<ScaleRowsOp>(user);
        rescale && !rescale.getAddend())
      rescale.setMostlyOnes(true);
    // A change of the value's scale joins the decay, and is as rare.
    if (auto map = dyn_cast<MapOp>(user))
      markMostlyOnes(map);
  }
}

static void letLag(RunningMaxOp max, int64_t slack) {
  APFloat lag(static_cast<float>(slack));
  max.setLag(llvm::minimum(lag, max.getHeadroom().value_or(lag)));
  // The decay is exactly 1 while the maximum stays.
  markMostlyOnes(max.getDecay());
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
    kernel.walk([&](RunningMaxOp max) { letLag(max, *slack); });
  }
};
} // namespace
} // namespace mlir::fa4::tile

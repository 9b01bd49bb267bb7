#include "fa4/Dialect/Tile/Transforms/Passes.h"

#include "fa4/Dialect/Tile/Transforms/Placement.h"

namespace mlir::fa4::tile {
#define GEN_PASS_DEF_HINTEVICTIONPASS
#include "fa4/Dialect/Tile/Transforms/Passes.h.inc"

namespace {
struct HintEviction : impl::HintEvictionPassBase<HintEviction> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    BoolAttr hints = takeFromSchedule(kernel, &Schedule::l2Hints);
    if (!hints || !hints.getValue())
      return;
    kernel.walk([](LoadOp load) {
      auto loop = load->getParentOfType<scf::ForOp>();
      if (!load.getEvict())
        load.setEvict(loop && countsTrips(loop) ? Eviction::Last
                                                : Eviction::First);
    });
    kernel.walk([](StoreOp store) { store.setEvict(Eviction::First); });
  }
};
} // namespace
} // namespace mlir::fa4::tile

#include "fa4/Dialect/Tile/Transforms/Passes.h"

#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::fa4::tile {
#define GEN_PASS_DEF_EMULATEEXP2PASS
#include "fa4/Dialect/Tile/Transforms/Passes.h.inc"

/// From scripts/fit_exp2.py. The relative error, 8.6e-5, is below that of
/// rounding to 16 bits.
static constexpr float kCoefficients[] = {0.695116758f, 0.227644995f,
                                          0.0770670399f};

/// Picks `share` / 128 of the column groups, evenly spaced so that both units
/// have work throughout.
static SmallVector<int64_t> pickGroups(int64_t columns, int64_t share) {
  int64_t groups = columns / kColumnGroup, picked = groups * share / 128;
  return llvm::map_to_vector(llvm::seq(picked), [&](int64_t i) {
    return (2 * i + 1) * groups / (2 * picked);
  });
}

namespace {
struct EmulateExp2 : impl::EmulateExp2PassBase<EmulateExp2> {
  void runOnOperation() override {
    std::optional<int64_t> share =
        takeFromSchedule(getOperation(), &Schedule::polynomial);
    if (share.value_or(0) == 0)
      return;
    getOperation().walk([](ReduceOp reduce) {
      if (reduce.getKind() == ReduceKind::Max)
        reduce.setKind(ReduceKind::MaxOrNan);
    });
    getOperation().walk([&](math::Exp2Op exp) {
      auto type = dyn_cast<RankedTensorType>(exp.getType());
      if (!type || type.getRank() != 2 || !type.getElementType().isF32())
        return;
      SmallVector<int64_t> groups = pickGroups(type.getDimSize(1), *share);
      if (groups.empty())
        return;
      ImplicitLocOpBuilder b(exp.getLoc(), exp->getNextNode());
      Value emulated =
          Exp2PolynomialOp::create(b, exp.getOperand(), kCoefficients);
      auto blend = BlendOp::create(b, exp, emulated, groups);
      exp.getResult().replaceAllUsesExcept(blend, blend);
    });
  }
};
} // namespace
} // namespace mlir::fa4::tile

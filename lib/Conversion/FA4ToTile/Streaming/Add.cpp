// The kernel of `fa4.add`.

#include "Kernel/Functions.h"
#include "Streaming/Runs.h"
#include "Streaming/Streaming.h"

using namespace mlir;
using namespace mlir::fa4;

/// Each row of the tiles takes one element, as the last axis may have any size.
static void addElements(ScalarBuilder &b, Runs &runs, ArrayRef<Value> views) {
  ArrayRef<Value> at = ArrayRef(runs.indices).drop_back();
  Type element = tile::getViewType(views[2]).getElementType();
  auto add = [&](ArrayRef<Value> x, Value) -> Value {
    if (element.isF32())
      return arith::AddFOp::create(b, x[0], x[1]);
    Value lhs = arith::ExtFOp::create(b, b.getF32Type(), x[0]);
    Value rhs = arith::ExtFOp::create(b, b.getF32Type(), x[1]);
    return arith::TruncFOp::create(b, element,
                                   arith::AddFOp::create(b, lhs, rhs));
  };
  Value terms[] = {runs.gatherEach("lhs", views[0], at),
                   runs.gatherEach("rhs", views[1], at)};
  runs.scatter("result", buildMap(b, Runs::kThreads, terms, add), views[2], at,
               /*aligned=*/false);
}

static void addRuns(ScalarBuilder &b, Runs &runs, ArrayRef<Value> views) {
  Value lhs = runs.gather("lhs", views[0], tile::kColumnGroup, runs.indices);
  Value rhs =
      runs.gatherValues("rhs", views[1], tile::kColumnGroup, runs.indices);
  Value sums = arith::AddFOp::create(b, runs.widen(lhs), rhs);
  if (sums.getType() != lhs.getType())
    sums = tile::ConvertOp::create(b, lhs.getType(), nullptr, sums);
  runs.scatter("result", sums, views[2], runs.indices);
}

LogicalResult fa4::tileAdd(AddOp op, SymbolTable &kernels) {
  Launch launch(op, "add", kernels);
  RankedTensorType type = op.getType();
  SmallVector<Size> sizes;
  for (int64_t axis : llvm::seq(type.getRank()))
    sizes.push_back(
        launch.host.size(op.getLhs(), axis, "axis " + Twine(axis) + " of lhs"));
  launch.host.require(op.getRhs(), "rhs", sizes);
  Value views[] = {launch.addInput(op.getLhs()), launch.addInput(op.getRhs()),
                   launch.addOutput(type, "the result", sizes)};

  ScalarBuilder &b = launch.b;
  int64_t last = sizes.empty() ? 1 : type.getShape().back();
  bool hasRuns = last > 0 && last % tile::kColumnGroup == 0;
  ArrayRef<Size> outer = ArrayRef(sizes).drop_back(hasRuns ? 1 : 0);
  SmallVector<Value> extents;
  for (size_t axis : llvm::seq(outer.size()))
    extents.push_back(tile::ExtentOp::create(b, views[0], axis));
  Runs runs(launch,
            {outer, hasRuns ? last / tile::kColumnGroup : 1, /*perHead=*/false},
            extents, Runs::kThreads);
  (hasRuns ? addRuns : addElements)(b, runs, views);
  op->replaceAllUsesWith(runs.finish(/*registers=*/64));
  op.erase();
  return success();
}

// Each warp classifies one block. Its rows are the block's keys, so that it
// reads a mask tensor along memory, and it loops over the queries.

#include "Masks/TileMap.h"

#include "Sequences/Offsets.h"
#include "fa4/Dialect/FA4/Analysis/Stored.h"
#include "fa4/Dialect/FA4/Transforms/Captures.h"
#include "fa4/Dialect/FA4/Transforms/Passes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

constexpr int64_t kBlock = ClassifyOp::kBlock;

/// For each of `keys`, a row vector, how many of `count` queries see it.
static Value countViewers(ScalarBuilder &b, RowsMask &mask, const Rows &rows,
                          Value keys, Value count) {
  Value zero = b.i32(0), end = TripCountOp::create(b, count);
  Value none = BroadcastOp::create(b, keys.getType(), zero);
  auto loop = scf::ForOp::create(b, zero, end, b.i32(1), none);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  Value query = b.add(rows.firstQuery, loop.getInductionVar());
  auto add = [&](ArrayRef<Value> x, Value) {
    Value keeps = mask.keeps(rows.firstHead, query, x[0]);
    return b.add(x[1], b.select(keeps, 1, 0));
  };
  scf::YieldOp::create(
      b, buildMap(b, kBlock, {keys, loop.getRegionIterArg(0)}, add, "viewers"));
  return loop.getResult(0);
}

Value fa4::launchClassifier(Operation *op, const SequenceOperands &operands,
                            const Mask &mask, SymbolTable &kernels) {
  Launch launch(op, "classify", kernels);
  ScalarBuilder &b = launch.b;
  RowTileKernel kernel(launch, operands, mask, {kBlock, /*heads=*/1});
  Value blocks = launch.host.ceilDiv(operands.capacity.value, kBlock);
  Value output = kernel.addOutput(b.getI8Type(), blocks);

  Value item = WarpItemOp::create(b), columns = ExtentOp::create(b, output, 3);
  kernel.findRows(b.div(item, columns));
  const Rows &rows = kernel.rows;
  RowsMask rowsMask(b, mask, kernel.captures, rows);
  Value column = b.rem(item, columns), first = b.mul(column, kBlock);

  // Where the bounds settle the block, one query stands for all.
  Interval block{first, b.add(first, kBlock)};
  Value isTouched = rowsMask.test(RowsMask::SomeRow, block, /*unsolved=*/true);
  Value isFull = rowsMask.test(RowsMask::EveryRow, block, /*unsolved=*/false);
  Value count = b.add(b.sub(rows.lastQuery, rows.firstQuery), 1);
  count = b.select(isTouched, b.select(isFull, 1, count), 1);

  auto type = RankedTensorType::get(kBlock, b.getI32Type());
  Value keys = IotaOp::create(b, type, first);
  Value viewers = countViewers(b, rowsMask, rows, keys, count);
  auto countKeysUnless = [&](ScalarBuilder::Int usual, StringRef anchor) {
    auto differs = [&](ArrayRef<Value> x, Value) {
      return b.bitAnd(b.less(x[0], rows.keys), b.differ(x[1], usual));
    };
    Value flags = buildMap(b, kBlock, {keys, viewers}, differs, anchor);
    return CountRowsOp::create(b, type, type, flags).getTotal();
  };
  Value seen = countKeysUnless(0, "seen");
  Value hidden = countKeysUnless(count, "hidden");
  Value classes =
      buildMap(b, kBlock, {seen, hidden}, [&](ArrayRef<Value> x, Value) {
        Value own =
            b.select(b.equal(x[1], 0), ClassifyOp::kFull, ClassifyOp::kPartial);
        own = b.select(b.equal(x[0], 0), ClassifyOp::kEmpty, own);
        return arith::TruncIOp::create(b, b.getI8Type(), own);
      });
  SmallVector<Value> indices = kernel.place;
  indices.push_back(column);
  StoreOp::create(b, "class", classes, output, indices, /*axis=*/3,
                  /*valid=*/b.i32(1));
  return kernel.finish(blocks);
}

LogicalResult fa4::tileClassify(ClassifyOp op, SymbolTable &kernels) {
  if (failed(sinkScalars(op)))
    return failure();
  SequenceOperands operands(op, Stored::behind(op.getQuery()).data,
                            Stored::behind(op.getKey()).data);
  operands.requireAgreement(op);
  HostBuilder host(op);
  operands.requireBroadcast(host, op.getMask(), "mask");
  op = buildRegions(op);
  Value &offsets = operands.index.queryOffsets;
  offsets = launchOrdering(op, offsets, kernels);
  op.replaceAllUsesWith(
      launchClassifier(op, operands, Mask(op.getMaskMod()), kernels));
  op.erase();
  return success();
}

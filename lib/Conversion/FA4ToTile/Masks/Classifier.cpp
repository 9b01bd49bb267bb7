// Each warp classifies one block. Its rows are the block's keys, so that it
// reads a mask tensor along memory, and it loops over the queries.

#include "Masks/TileMap.h"

#include "Masks/BlockTerms.h"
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

/// How many of the rows, which are the block's `keys`, exist and pass `test`.
static Value countKeys(ScalarBuilder &b, const Rows &rows, Value keys,
                       Value values, StringRef anchor,
                       function_ref<Value(Value)> test) {
  auto passes = [&](ArrayRef<Value> x, Value) {
    return b.bitAnd(b.less(x[0], rows.keys), test(x[1]));
  };
  Value flags = buildMap(b, kBlock, {keys, values}, passes, anchor);
  return CountRowsOp::create(b, keys.getType(), keys.getType(), flags)
      .getTotal();
}

/// The block's class by the `mask_mod`, in each row.
static Value classifyByMask(ScalarBuilder &b, RowsMask &mask, const Rows &rows,
                            Value first, Value keys) {
  // Where the bounds settle the block, one query stands for all.
  Interval block{first, b.add(first, kBlock)};
  Value isTouched = mask.test(RowsMask::SomeRow, block, /*unsolved=*/true);
  Value isFull = mask.test(RowsMask::EveryRow, block, /*unsolved=*/false);
  Value count = b.add(b.sub(rows.lastQuery, rows.firstQuery), 1);
  count = b.select(isTouched, b.select(isFull, 1, count), 1);

  Value viewers = countViewers(b, mask, rows, keys, count);
  Value seen = countKeys(b, rows, keys, viewers, "seen",
                         [&](Value x) { return b.differ(x, 0); });
  Value hidden = countKeys(b, rows, keys, viewers, "hidden",
                           [&](Value x) { return b.differ(x, count); });
  return buildMap(b, kBlock, {seen, hidden}, [&](ArrayRef<Value> x, Value) {
    Value own =
        b.select(b.equal(x[1], 0), ClassifyOp::kFull, ClassifyOp::kPartial);
    return b.select(b.equal(x[0], 0), ClassifyOp::kEmpty, own);
  });
}

/// Refines `classes`, which are null if there is no `mask_mod`, by a finite
/// mask.
static Value classifyByTerms(ScalarBuilder &b, BlockTerms &terms,
                             const Rows &rows, Value keys, Value classes) {
  Value findings = terms.survey(keys);
  auto find = [&](BlockTerms::Finding finding, StringRef anchor) {
    return countKeys(b, rows, keys, findings, anchor, [&](Value x) {
      return b.differ(b.bitAnd(x, finding), 0);
    });
  };
  Value counts[] = {find(BlockTerms::kShown, "shown"),
                    find(BlockTerms::kChanged, "changed"),
                    find(BlockTerms::kNotCausal, "not_causal"),
                    terms.countUnanchored(), classes};
  return buildMap(b, kBlock, counts, [&](ArrayRef<Value> x, Value) {
    Value isAnchored = b.equal(x[3], 0),
          own = x[4] ? x[4] : b.i32(ClassifyOp::kFull);
    own = b.select(b.equal(x[1], 0), own, b.min(own, ClassifyOp::kPartial));
    own = b.select(b.bitAnd(isAnchored, b.equal(x[0], 0)), ClassifyOp::kEmpty,
                   own);
    Value isCausal = b.bitAnd(isAnchored, b.equal(x[2], 0));
    return b.add(own, b.select(isCausal, kByTerms + kCausalTerms, kByTerms));
  });
}

Value fa4::launchClassifier(Operation *op, const SequenceOperands &operands,
                            const Mask &mask, SymbolTable &kernels) {
  Launch launch(op, "classify", kernels);
  ScalarBuilder &b = launch.b;
  RowTileKernel kernel(launch, operands, mask, {kBlock, /*heads=*/1});
  if (mask.finite)
    addCaptures(launch, mask.finite->function, kernel.captures);
  Value blocks = launch.host.ceilDiv(operands.capacity.value, kBlock);
  Value output = kernel.addOutput(b.getI8Type(), blocks);

  Value item = WarpItemOp::create(b), columns = ExtentOp::create(b, output, 3);
  kernel.findRows(b.div(item, columns));
  const Rows &rows = kernel.rows;
  RowsMask rowsMask(b, mask, kernel.captures, rows);
  Value column = b.rem(item, columns), first = b.mul(column, kBlock);
  Value keys =
      IotaOp::create(b, RankedTensorType::get(kBlock, b.getI32Type()), first);

  Value classes =
      mask.function ? classifyByMask(b, rowsMask, rows, first, keys) : nullptr;
  if (mask.finite) {
    BlockTerms terms(b, *mask.finite, mask.function ? &rowsMask : nullptr,
                     kernel.captures, rows);
    classes = classifyByTerms(b, terms, rows, keys, classes);
  }
  classes = buildMap(b, kBlock, classes, [&](ArrayRef<Value> x, Value) {
    return arith::TruncIOp::create(b, b.getI8Type(), x[0]);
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
  Mask mask(op.getMaskMod(), op.getScoreMod());
  if (op.getScoreMod() && !mask.finite)
    return op.emitOpError(
        "expected a small score_mod that ends by adding terms to the "
        "score, or by selecting it or a constant below -2^101");
  Value &offsets = operands.index.queryOffsets;
  offsets = launchOrdering(op, offsets, kernels);
  op.replaceAllUsesWith(launchClassifier(op, operands, mask, kernels));
  op.erase();
  return success();
}

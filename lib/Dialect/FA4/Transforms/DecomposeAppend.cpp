// Appending, as each row of the cache choosing its token.

#include "Decompositions.h"
#include "ReferenceBuilder.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fa4;

/// The codes and scales that the tokens become, or the tokens themselves.
static SmallVector<Value> encodeTokens(ReferenceBuilder &b, AppendOp op) {
  if (!op.getFormatInfo())
    return {op.getTokens()};
  auto getType = [&](Value cache) -> Type {
    if (!cache)
      return nullptr;
    auto type = cast<RankedTensorType>(cache.getType());
    SmallVector<int64_t> shape(op.getTokens().getType().getShape());
    shape.back() = type.getShape().back();
    return type.clone(shape);
  };
  auto quantize = QuantizeOp::create(
      b, getType(op.getCache()), getType(op.getScales()),
      op.getGlobalScale().getType(), op.getTokens(), op.getGlobalScale(),
      op.getOffset(), /*lengths=*/nullptr, /*cu_seqlens=*/nullptr,
      /*keywords=*/nullptr);
  return quantize.getResults().drop_back();
}

/// For each page and row, the last token that goes there or -1. Tokens are
/// numbered across the batch.
static Value findWriters(ReferenceBuilder &b, AppendOp op) {
  SmallVector<OpFoldResult> shape = b.getSizes(op.getCache());
  shape.truncate(2);
  Value pageSize = b.index(shape.back());
  Value perEntry = b.index(b.getSizes(op.getSlots()).back());
  int64_t rank = op.getSlots().getType().getRank();
  auto flatten = [&](unsigned outer, Value extent) -> Value {
    Value start =
        arith::MulIOp::create(b, linalg::IndexOp::create(b, outer), extent);
    return arith::AddIOp::create(b, start,
                                 linalg::IndexOp::create(b, outer + 1));
  };
  Value none = b.generate(shape, b.getIndexType(),
                          [&](ArrayRef<Value>) { return b.index(-1); });
  return b.generic(
      {none, b.getCounters(2)},
      Indexed::byLast(op.getSlots(), b.getCounters(2 + rank)),
      [&](ValueRange x) {
        Value slot = arith::IndexCastOp::create(b, b.getIndexType(), x[0]);
        Value isHere = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, slot,
                                             flatten(0, pageSize));
        Value token =
            rank == 2 ? flatten(2, perEntry) : linalg::IndexOp::create(b, 2);
        return arith::SelectOp::create(b, isHere, token, x[1]);
      });
}

/// Turns the `row` and `column` where a scale is stored into its token's row
/// and its block.
static void deinterleave(ReferenceBuilder &b, Value &row, Value &column,
                         Value blocks) {
  Value group = b.index(kInterleavedTokens);
  Value within = arith::RemUIOp::create(b, row, group);
  Value j = arith::AddIOp::create(b, arith::MulIOp::create(b, within, blocks),
                                  column);
  Value first = arith::SubIOp::create(b, row, within);
  row = arith::AddIOp::create(b, first, arith::RemUIOp::create(b, j, group));
  column = arith::DivUIOp::create(b, j, group);
}

SmallVector<Value> fa4::decomposeAppend(AppendOp op) {
  ReferenceBuilder b(op);
  Value writers = findWriters(b, op);
  Value perEntry = b.index(b.getSizes(op.getSlots()).back());
  auto update = [&](Value cache, Value fresh, bool isInterleaved) {
    SmallVector<OpFoldResult> shape = b.getSizes(cache);
    auto choose = [&](ArrayRef<Value> at) {
      Value row = at[1], column = at[3];
      if (isInterleaved)
        deinterleave(b, row, column, b.index(shape[3]));
      Value token = b.read(writers, {at[0], row});
      auto read = [&] {
        if (op.getSlots().getType().getRank() == 1)
          return b.read(fresh, {token, at[2], column});
        return b.read(fresh, {arith::DivUIOp::create(b, token, perEntry),
                              arith::RemUIOp::create(b, token, perEntry), at[2],
                              column});
      };
      Value isWritten = arith::CmpIOp::create(b, arith::CmpIPredicate::sge,
                                              token, b.index(0));
      return b.onlyIf(isWritten, read, b.read(cache, at));
    };
    return b.generate(shape, getElementTypeOrSelf(cache), choose);
  };
  SmallVector<Value> fresh = encodeTokens(b, op);
  SmallVector<Value> results = {update(op.getCache(), fresh[0], false)};
  if (op.getScales())
    results.push_back(update(op.getScales(), fresh[1], op.isInterleaved()));
  return results;
}

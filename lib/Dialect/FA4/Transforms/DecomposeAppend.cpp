// Appending, as each row of the cache choosing its token.

#include "Decompositions.h"
#include "ReferenceBuilder.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fa4;

/// The codes and scales that `rows`, of the cache's shape, become. A cache of
/// 16 bits takes them as they are.
static SmallVector<Value> encodeRows(ReferenceBuilder &b, AppendOp op,
                                     Value rows) {
  if (!op.getFormatInfo())
    return {rows};
  auto quantize = QuantizeOp::create(
      b, op.getCache().getType(),
      op.getScales() ? op.getScales().getType() : Type(),
      op.getGlobalScale().getType(), rows, op.getGlobalScale(), op.getOffset(),
      /*lengths=*/nullptr, /*cu_seqlens=*/nullptr, op.getSearchAttr(),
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

static Value isWritten(ReferenceBuilder &b, Value token) {
  return arith::CmpIOp::create(b, arith::CmpIPredicate::sge, token, b.index(0));
}

/// Each token in the place of its slot, and zeros elsewhere.
static Value placeTokens(ReferenceBuilder &b, AppendOp op, Value writers) {
  RankedTensorType type = op.getTokens().getType();
  Value perEntry = b.index(b.getSizes(op.getSlots()).back());
  SmallVector<OpFoldResult> shape = b.getSizes(op.getCache());
  shape.back() = b.getIndexAttr(type.getShape().back());
  return b.generate(shape, type.getElementType(), [&](ArrayRef<Value> at) {
    Value token = b.read(writers, at.take_front(2));
    auto read = [&] {
      if (type.getRank() == 3)
        return b.read(op.getTokens(), {token, at[2], at[3]});
      return b.read(op.getTokens(),
                    {arith::DivUIOp::create(b, token, perEntry),
                     arith::RemUIOp::create(b, token, perEntry), at[2], at[3]});
    };
    return b.onlyIf(isWritten(b, token), read,
                    b.convert(b.f32(0), type.getElementType()));
  });
}

SmallVector<Value> fa4::decomposeAppend(AppendOp op) {
  ReferenceBuilder b(op);
  Value writers = findWriters(b, op);
  auto update = [&](Value cache, Value fresh, bool isInterleaved) {
    SmallVector<OpFoldResult> shape = b.getSizes(cache);
    auto choose = [&](ArrayRef<Value> at) {
      Value row = at[1], column = at[3];
      if (isInterleaved)
        deinterleave(b, row, column, b.index(shape[3]));
      return b.onlyIf(
          isWritten(b, b.read(writers, {at[0], row})),
          [&] { return b.read(fresh, {at[0], row, at[2], column}); },
          b.read(cache, at));
    };
    return b.generate(shape, getElementTypeOrSelf(cache), choose);
  };
  SmallVector<Value> fresh = encodeRows(b, op, placeTokens(b, op, writers));
  SmallVector<Value> results = {update(op.getCache(), fresh[0], false)};
  if (op.getScales())
    results.push_back(update(op.getScales(), fresh[1], op.isInterleaved()));
  return results;
}

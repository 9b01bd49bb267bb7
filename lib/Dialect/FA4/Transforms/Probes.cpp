#include "Probes.h"

#include "Decompositions.h"
#include "ExactBand.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::fa4;

/// A key that the `score_mod` takes this far down counts as hidden. BERT's
/// masks add -10000.
constexpr double kHidingScore = -1000;

/// From here on, rounding an LSE changes its part's weight by 0.4%.
constexpr double kFarOffScore = 0x1p16;

namespace {
/// The indices of one score, and its sequence's keys less its queries.
struct Probe {
  Value batch, head, query, key, queryOffset;
};
} // namespace

/// Whether a region has room for so many copies of the functions of `forward`,
/// and for as much again.
static bool hasRoom(AttentionOp forward, int64_t copies) {
  size_t ops = 0;
  for (Region &region : forward.getFunctions())
    ops += region.front().getOperations().size();
  return 2 * ops * copies <= kMaxRegionOps;
}

/// Copies the body of `function`, for a score of zero, and gives its result.
static Value call(ScalarBuilder &b, ScalarFunction function, const Probe &at) {
  IRMapping mapping;
  Block &body = function.getBody();
  Value arguments[] = {b.f32(0), at.batch, at.head, at.query, at.key};
  mapping.map(body.getArguments(),
              ArrayRef(arguments).take_back(body.getNumArguments()));
  for (Operation &op : body.without_terminator()) {
    if (isa<QueryOffsetOp>(op))
      mapping.map(op.getResult(0), at.queryOffset);
    else
      b.clone(op, mapping);
  }
  return mapping.lookupOrDefault(function.getResult());
}

static Value isAbove(ScalarBuilder &b, Value x, double limit) {
  return arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, x, b.f32(limit));
}

static Value isSeen(ScalarBuilder &b, AttentionOp forward, const Probe &at) {
  Value keep = b.i1(true);
  if (ScalarFunction mask = forward.getMaskMod())
    keep = call(b, mask, at);
  if (ScalarFunction modify = forward.getScoreMod())
    keep = b.bitAnd(keep, isAbove(b, call(b, modify, at), kHidingScore));
  return keep;
}

static void fillMask(Region &region, MaskBuilder build) {
  ScalarBuilder b(region.getLoc(), region.getContext());
  SmallVector<Type> types(ScalarFunction::kIndices, b.getI32Type());
  Block *body = b.createBlock(&region, {}, types,
                              SmallVector<Location>(types.size(), b.getLoc()));
  YieldOp::create(b, build(b, ScalarFunction(body)));
}

static Value countTokens(ScalarBuilder &b, Value tensor) {
  return b.createOrFold<arith::IndexCastOp>(
      b.getI32Type(),
      b.createOrFold<tensor::DimOp>(tensor, AttentionOp::kTokenAxis));
}

/// The offset of the sequence that the region of a `fa4.mean` is asked about.
static Value findQueryOffset(ScalarBuilder &b, AttentionOp forward,
                             Value batch) {
  Value keys = countTokens(b, forward.getKey());
  if (Value lengths = forward.getKvLengths()) {
    Value index = arith::IndexCastOp::create(b, b.getIndexType(), batch);
    keys = b.min(b.max(Value(tensor::ExtractOp::create(b, lengths, index)), 0),
                 keys);
  }
  return b.sub(keys, countTokens(b, forward.getQuery()));
}

void fa4::keepExactQueries(Region &region, AttentionOp forward,
                           bool isTopLeft) {
  fillMask(region, [&](ScalarBuilder &b, ScalarFunction mean) {
    if (!hasRoom(forward, 2))
      return b.i1(false);
    Value query = mean.getKey(),
          offset = findQueryOffset(b, forward, mean.getBatch());
    Probe at{mean.getBatch(), mean.getHead(), query, b.i32(0), offset};
    Value seesFirst = isSeen(b, forward, at);
    at.key = isTopLeft ? query : b.max(b.add(query, offset), 0);
    Value seesEither = b.bitOr(seesFirst, isSeen(b, forward, at));
    return b.bitAnd(b.less(query, kExactTokens), seesEither);
  });
}

void fa4::keepProbedKeys(Region &region, AttentionOp forward) {
  bool usesHead = llvm::any_of(forward.getFunctions(), [](Region &function) {
    return !ScalarFunction(&function.front()).getHead().use_empty();
  });
  int64_t group = forward.getHeads() / forward.getKvHeads(),
          heads = usesHead ? group : 1;
  fillMask(region, [&](ScalarBuilder &b, ScalarFunction mean) {
    if (!hasRoom(forward, heads))
      return b.i1(false);
    Value query =
        b.sub(b.min(countTokens(b, forward.getQuery()), kExactTokens), 1);
    Value offset = findQueryOffset(b, forward, mean.getBatch()),
          keep = b.i1(true);
    for (int64_t index : llvm::seq(heads)) {
      Value head = b.add(b.mul(mean.getHead(), group), index);
      keep = b.bitAnd(
          keep, isSeen(b, forward,
                       {mean.getBatch(), head, query, mean.getKey(), offset}));
    }
    return keep;
  });
}

Value fa4::isRowFarOff(ScalarBuilder &b, ScalarFunction function, Value own,
                       AttentionOp forward) {
  if (!hasRoom(forward, 2))
    return b.i1(false);
  Value isFar = b.i1(true);
  Value offset = QueryOffsetOp::create(b, b.getI32Type(), function.getBatch());
  for (Value key : {b.i32(0), b.max(own, 0)}) {
    Value score = call(b, forward.getScoreMod(),
                       {function.getBatch(), function.getHead(),
                        function.getQuery(), key, offset});
    isFar = b.bitAnd(isAbove(b, math::AbsFOp::create(b, score), kFarOffScore),
                     isFar);
  }
  return isFar;
}

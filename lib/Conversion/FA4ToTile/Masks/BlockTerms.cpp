#include "Masks/BlockTerms.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;
using Predicate = arith::CmpFPredicate;

constexpr int64_t kBlock = ClassifyOp::kBlock;

Value BlockTerms::sumTerms(Value query, Value key) {
  Point point{
      rows.batch, rows.firstHead, query, key, b.sub(rows.keys, rows.queries),
      nullptr};
  auto get = [&](Value x) {
    return evaluate(b, terms.function, x, point, captures);
  };
  Value sum;
  for (const FiniteMask::Step &step : terms.steps) {
    Value term =
        convertScalarToDtype(b, b.getLoc(), get(step.term), b.getF32Type(),
                             /*isUnsignedCast=*/false);
    if (!step.condition) {
      sum = sum ? arith::AddFOp::create(b, sum, term) : term;
      continue;
    }
    Value kept = sum ? sum : b.f32(0);
    sum = b.select(get(step.condition), step.keeps ? kept : term,
                   step.keeps ? term : kept);
  }
  return sum;
}

/// The queries are unrolled, so that all their loads are in flight at once.
Value BlockTerms::survey(Value keys) {
  return buildMap(
      b, kBlock, keys,
      [&](ArrayRef<Value> x, Value) {
        // These keep a NaN, which is then neither hidden nor zero.
        Value greatest, least, wrong = b.i1(false);
        Value firstViewer = b.sub(x[0], b.sub(rows.keys, rows.queries));
        for (int64_t number : llvm::seq(kBlock)) {
          Value query = b.min(b.add(rows.firstQuery, number), rows.lastQuery);
          Value term = sumTerms(query, x[0]);
          greatest =
              greatest ? arith::MaximumFOp::create(b, greatest, term) : term;
          least = least ? arith::MinimumFOp::create(b, least, term) : term;
          Value isOff = b.select(
              b.less(query, firstViewer),
              Value(arith::CmpFOp::create(b, Predicate::UGT, term,
                                          b.f32(FiniteMask::kHidden))),
              Value(arith::CmpFOp::create(b, Predicate::UNE, term, b.f32(0))));
          wrong = b.bitOr(isOff, wrong);
        }
        auto differs = [&](Predicate predicate, Value value,
                           double limit) -> Value {
          return arith::CmpFOp::create(b, predicate, value, b.f32(limit));
        };
        Value isShown = differs(Predicate::UGT, greatest, FiniteMask::kHidden);
        Value isChanged = b.bitOr(differs(Predicate::UNE, greatest, 0),
                                  differs(Predicate::UNE, least, 0));
        return b.add(b.add(b.select(isShown, kShown, 0),
                           b.select(isChanged, kChanged, 0)),
                     b.select(wrong, kNotCausal, 0));
      },
      "terms");
}

Value BlockTerms::countUnanchored() {
  auto type = RankedTensorType::get(kBlock, b.getI32Type());
  Value queries = IotaOp::create(b, type, rows.firstQuery);
  Value flags = buildMap(
      b, kBlock, queries,
      [&](ArrayRef<Value> x, Value) {
        Value query = b.min(x[0], rows.lastQuery), last = b.sub(rows.keys, 1),
              isAnchored = b.i1(false);
        // The usual masks leave a query its own key, the first or the last.
        for (Value key : {b.add(query, b.sub(rows.keys, rows.queries)), query,
                          b.i32(0), last}) {
          key = b.max(b.min(key, last), 0);
          Value isSeen =
              arith::CmpFOp::create(b, Predicate::OGE, sumTerms(query, key),
                                    b.f32(FiniteMask::kOrdinary));
          if (mask)
            isSeen = b.bitAnd(isSeen, mask->keeps(rows.firstHead, query, key));
          isAnchored = b.bitOr(isSeen, isAnchored);
        }
        return b.bitXor(isAnchored, b.i1(true));
      },
      "unanchored");
  return CountRowsOp::create(b, type, type, flags).getTotal();
}

// What kernels ask of a view one element at a time.

#include "Copies/Addresses.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

template <typename Op>
static Value getElementAddress(Emitter &e, Op op) {
  return getAddress(e, op.getView(), e.scalars(op.getIndices()));
}

/// `otherwise` may be null.
static Value loadElement(Emitter &e, Value view, ArrayRef<Value> indices,
                         Value otherwise) {
  Value pointer = getAddress(e, view, indices);
  auto load = [&] {
    auto element = LLVM::LoadOp::create(
        e, tile::getViewType(view).getElementType(), pointer);
    // ptxas may move a read-only load ahead of the wait for its writer.
    element.setInvariant(!e.isDependent);
    return Registers{element};
  };
  return e
      .buildIfElse(otherwise ? isInView(e, view, indices) : e.i1(true), load,
                   [&] { return Registers{otherwise}; })
      .front();
}

static void lowerLoadScalar(Emitter &e, tile::LoadScalarOp op) {
  Value otherwise = op.getOtherwise() ? e.scalar(op.getOtherwise()) : nullptr;
  e.set(op,
        {loadElement(e, op.getView(), e.scalars(op.getIndices()), otherwise)});
}

static Value reduceLanes(Emitter &e, NVVM::ReduxKind kind, Value own) {
  return NVVM::ReduxOp::create(e, e.getI32Type(), own, kind, e.i32(-1));
}

/// Each step probes 32 places at once, since bisection would wait for each load
/// in turn.
static void lowerCountBelow(Emitter &e, tile::CountBelowOp op) {
  Value limit = e.scalar(op.getLimit());
  // So many offsets are known to be below, and so many more are in doubt.
  Registers range = {e.i32(0), e.getExtent(op.getView(), 0)};
  auto narrow = [&](OpBuilder &, Location, ValueRange old) {
    Value stride = e.ceilDiv(old[1], kWarpThreads);
    Value reach = e.mul(e.add(e.lane, 1), stride);
    Value index = e.sub(e.add(old[0], reach), 1);
    Registers at = {e.select(e.atMost(reach, old[1]), index, -1)};
    if (op.getColumn())
      at.push_back(e.i32(*op.getColumn()));
    Value offset = e.max(loadElement(e, op.getView(), at, e.i32(INT32_MAX)), 0);
    Value isBelow = e.less(offset, e.sub(limit, e.mul(at[0], op.getStep())));
    Value votes = NVVM::VoteSyncOp::create(e, e.getI32Type(), e.i32(-1),
                                           e.bitAnd(isBelow, e.less(-1, at[0])),
                                           NVVM::VoteSyncKind::ballot);
    Value passed = e.mul(Value(LLVM::CtPopOp::create(e, votes)), stride);
    Value doubtful = e.min(e.sub(old[1], passed), e.sub(stride, 1));
    Value known = e.add(old[0], passed);
    scf::ConditionOp::create(e, e.less(0, doubtful),
                             ValueRange{known, doubtful});
  };
  auto repeat = [&](OpBuilder &, Location, ValueRange next) {
    scf::YieldOp::create(e, next);
  };
  auto search = scf::WhileOp::create(e, ValueRange(range).getTypes(), range,
                                     narrow, repeat);
  e.set(op, {search.getResult(0)});
}

static void lowerReadScalar(Emitter &e, tile::ReadScalarOp op) {
  auto load = [&]() -> Registers {
    return {LLVM::LoadOp::create(e, e.getI32Type(), getElementAddress(e, op))};
  };
  e.set(op, e.buildIfElse(isInView(e, op.getView(), e.scalars(op.getIndices())),
                          load, [&] { return Registers{e.i32(0)}; }));
}

static void lowerWriteScalar(Emitter &e, tile::WriteScalarOp op) {
  e.buildIf(isInView(e, op.getView(), e.scalars(op.getIndices())), [&] {
    LLVM::StoreOp::create(e, e.scalar(op.getValue()), getElementAddress(e, op));
  });
}

/// Element `position` of a view of one or two axes.
static Value loadFlat(Emitter &e, Value view, Value position) {
  if (tile::getViewType(view).getRank() == 1)
    return loadElement(e, view, position, nullptr);
  Value width = e.getExtent(view, 1);
  return loadElement(e, view, {e.div(position, width), e.rem(position, width)},
                     nullptr);
}

/// The warp scans the rest of the view together. Its rows have few values, so
/// it compares them one by one only with elements that lie within their range.
static Value findRecurrence(Emitter &e, Value view, Value value,
                            Value position) {
  // So many loads of each lane wait together.
  constexpr int64_t kLoads = 8;
  Value least = reduceLanes(e, NVVM::ReduxKind::UMIN, value);
  Value greatest = reduceLanes(e, NVVM::ReduxKind::MAX, value);
  Value first = e.add(reduceLanes(e, NVVM::ReduxKind::UMIN, position), 1);
  Value end = e.getExtent(view, 0);
  if (tile::getViewType(view).getRank() == 2)
    end = e.mul(end, e.getExtent(view, 1));
  end = e.select(e.less(greatest, 0), 0, end);
  Value step = e.i32(kLoads * kWarpThreads);
  auto scan = scf::ForOp::create(e, first, end, step, e.i1(false));

  OpBuilder::InsertionGuard guard(e);
  e.setInsertionPointToStart(scan.getBody());
  // Lanes past the end take the last element again.
  auto locate = [&](int64_t load, Value lane) {
    Value start = e.add(scan.getInductionVar(), load * kWarpThreads);
    return e.min(e.add(start, lane), e.sub(end, 1));
  };
  Registers elements;
  Value isNear = e.i1(false), count = e.add(e.sub(greatest, least), 1);
  for (int64_t load : llvm::seq(kLoads)) {
    elements.push_back(loadFlat(e, view, locate(load, e.lane)));
    isNear = e.bitOr(e.below(e.sub(elements.back(), least), count), isNear);
  }
  Value found = scan.getRegionIterArg(0);
  auto compareAll = [&]() -> Registers {
    Value zero = e.i32(0), lanes = e.i32(kWarpThreads);
    auto loop = scf::ForOp::create(e, zero, lanes, e.i32(1), found);
    OpBuilder::InsertionGuard inner(e);
    e.setInsertionPointToStart(loop.getBody());
    Value lane = loop.getInductionVar(), any = loop.getRegionIterArg(0);
    for (int64_t load : llvm::seq(kLoads)) {
      Value other = e.shuffle(elements[load], lane, NVVM::ShflKind::idx);
      Value isLater = e.less(position, locate(load, lane));
      any = e.bitOr(e.bitAnd(e.equal(other, value), isLater), any);
    }
    scf::YieldOp::create(e, any);
    return {loop.getResult(0)};
  };
  scf::YieldOp::create(e, e.buildIfElse(e.inAnyLane(isNear), compareAll,
                                        [&] { return Registers{found}; }));
  return scan.getResult(0);
}

static void lowerRecurs(Emitter &e, tile::RecursOp op) {
  Registers results;
  for (auto [value, position] :
       llvm::zip(e.get(op.getValues()), e.get(op.getPositions()))) {
    Value found = findRecurrence(e, op.getView(), value, position);
    results.push_back(e.bitAnd(found, e.less(-1, value)));
  }
  e.set(op, results);
}

static void lowerStoreScalar(Emitter &e, tile::StoreScalarOp op) {
  Value isFirst = e.isRoleRepeated
                      ? e.equal(e.lane, 0)
                      : e.equal(e.thread, e.role.getFirstWarp() * kWarpThreads);
  e.buildIf(arith::AndIOp::create(e, isFirst, e.scalar(op.getCondition())),
            [&] {
              LLVM::StoreOp::create(e, e.scalar(op.getValue()),
                                    getElementAddress(e, op));
            });
}

/// Floats without a sign compare as their bits do.
static void lowerStoreMax(Emitter &e, tile::StoreMaxOp op) {
  Value own = e.i32(0);
  for (Value value : e.get(op.getValues()))
    own = e.max(e.bitcast(value, e.getI32Type()), own);
  Value largest = reduceLanes(e, NVVM::ReduxKind::MAX, own);
  // A zero raises nothing, and atomics on one address queue up.
  e.buildIf(e.bitAnd(e.equal(e.lane, 0), e.differ(largest, 0)), [&] {
    LLVM::AtomicRMWOp::create(e, LLVM::AtomicBinOp::max,
                              getElementAddress(e, op), largest,
                              LLVM::AtomicOrdering::monotonic, "device");
  });
}

static void lowerExtent(Emitter &e, tile::ExtentOp op) {
  e.set(op, {e.getExtent(op.getView(), static_cast<int64_t>(op.getAxis()))});
}

void pipe::populateScalarAccessPatterns(Patterns &patterns) {
  patterns.add(lowerLoadScalar);
  patterns.add(lowerCountBelow);
  patterns.add(lowerReadScalar);
  patterns.add(lowerWriteScalar);
  patterns.add(lowerRecurs);
  patterns.add(lowerStoreScalar);
  patterns.add(lowerStoreMax);
  patterns.add(lowerExtent);
}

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
    element.setInvariant(true);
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

/// Carries `state` through `step` for each 32 elements of `view`, of which each
/// lane is given one index.
static Registers
forEachBatch(Emitter &e, Value view, const Registers &state,
             function_ref<Registers(Value index, ValueRange state)> step) {
  Value zero = e.i32(0), extent = e.getExtent(view, 0);
  auto loop = scf::ForOp::create(e, zero, extent, e.i32(kWarpThreads), state);
  OpBuilder::InsertionGuard guard(e);
  e.setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(
      e, step(e.add(loop.getInductionVar(), e.lane), loop.getRegionIterArgs()));
  return loop.getResults();
}

static Value reduceLanes(Emitter &e, NVVM::ReduxKind kind, Value own) {
  return NVVM::ReduxOp::create(e, e.getI32Type(), own, kind, e.i32(-1));
}

static Value sumLanes(Emitter &e, Value own) {
  return reduceLanes(e, NVVM::ReduxKind::ADD, own);
}

/// Bisection would wait for each load in turn.
static void lowerCountBelow(Emitter &e, tile::CountBelowOp op) {
  auto count = [&](Value index, ValueRange own) -> Registers {
    Value offset =
        e.max(loadElement(e, op.getView(), index, e.i32(INT32_MAX)), 0);
    Value limit = e.sub(e.scalar(op.getLimit()), e.mul(index, op.getStep()));
    Value more = e.add(own[0], 1);
    return {e.select(e.less(offset, limit), more, own[0])};
  };
  e.set(op, {sumLanes(e, forEachBatch(e, op.getView(), {e.i32(0)}, count)[0])});
}

static Value toFloat(Emitter &e, Value count) {
  return arith::SIToFPOp::create(e, e.getF32Type(), count);
}

static Value loadLength(Emitter &e, Value view, Value index) {
  return toFloat(e, e.max(loadElement(e, view, index, e.i32(0)), 0));
}

/// How many further slots a length of 1 gets. Every warp finds the same bits.
static Value findRate(Emitter &e, tile::BalanceOp op) {
  auto add = [&](Value index, ValueRange own) -> Registers {
    return {
        arith::AddFOp::create(e, own[0], loadLength(e, op.getView(), index))};
  };
  Value total = forEachBatch(e, op.getView(), {e.f32(0)}, add)[0];
  for (int64_t distance = 1; distance < kWarpThreads; distance *= 2)
    total = arith::AddFOp::create(
        e, total, e.shuffle(total, distance, NVVM::ShflKind::bfly));
  // A little too few, so that no rounding deals a slot too many.
  Value spare = arith::MulFOp::create(
      e,
      toFloat(e, e.sub(e.scalar(op.getSlots()), e.getExtent(op.getView(), 0))),
      e.f32(1 - 0x1p-10));
  return arith::MinNumFOp::create(
      e, e.callIntrinsic("llvm.nvvm.div.full", e.getF32Type(), {spare, total}),
      e.f32(1.0 / op.getLeast()));
}

/// The sum of `own` over this lane and all below it.
static Value scanLanes(Emitter &e, Value own) {
  for (int64_t distance = 1; distance < kWarpThreads; distance *= 2) {
    Value below = e.shuffle(own, e.sub(e.lane, distance), NVVM::ShflKind::idx);
    own = e.add(own, e.select(e.less(e.lane, distance), 0, below));
  }
  return own;
}

static void lowerBalance(Emitter &e, tile::BalanceOp op) {
  Value rate = findRate(e, op), which = e.scalar(op.getWhich());
  Value extent = e.getExtent(op.getView(), 0), zero = e.i32(0);
  // The slots dealt so far, and this lane's part of each result.
  auto deal = [&](Value index, ValueRange state) -> Registers {
    Value further = arith::FPToSIOp::create(
        e, e.getI32Type(),
        arith::MulFOp::create(e, loadLength(e, op.getView(), index), rate));
    Value count = e.add(further, 1);
    Value end = e.add(state[0], scanLanes(e, count)), first = e.sub(end, count);
    Value isIt = op.getByOwner() ? e.equal(index, which)
                                 : e.below(e.sub(which, first), count);
    isIt = arith::AndIOp::create(e, isIt, e.less(index, extent));
    Registers next = {e.shuffle(end, kWarpThreads - 1, NVVM::ShflKind::idx)};
    for (auto [own, old] :
         llvm::zip(Registers{e.sub(index, extent), first, further},
                   state.drop_front()))
      next.push_back(e.select(isIt, own, old));
    return next;
  };
  Registers found = forEachBatch(e, op.getView(), Registers(4, zero), deal);
  e.set(op.getOwner(), {e.add(sumLanes(e, found[1]), extent)});
  e.set(op.getFirst(), {sumLanes(e, found[2])});
  e.set(op.getCount(), {e.add(sumLanes(e, found[3]), 1)});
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
  patterns.add(lowerBalance);
  patterns.add(lowerRecurs);
  patterns.add(lowerStoreScalar);
  patterns.add(lowerStoreMax);
  patterns.add(lowerExtent);
}

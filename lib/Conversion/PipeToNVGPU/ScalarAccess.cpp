// What kernels ask of a view one element at a time.

#include "Addresses.h"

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
        e, cast<tile::ViewType>(view.getType()).getElementType(), pointer);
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

/// The lanes look at 32 offsets at once. Bisection would wait for each load in
/// turn.
static void lowerCountBelow(Emitter &e, tile::CountBelowOp op) {
  Value zero = e.i32(0), extent = e.getExtent(op.getView(), 0);
  auto loop = scf::ForOp::create(e, zero, extent, e.i32(kWarpThreads), zero);
  e.setInsertionPointToStart(loop.getBody());
  Value index = e.add(loop.getInductionVar(), e.lane);
  Value offset =
      e.max(loadElement(e, op.getView(), index, e.i32(INT32_MAX)), 0);
  Value limit = e.sub(e.scalar(op.getLimit()), e.mul(index, op.getStep()));
  Value own = loop.getRegionIterArg(0);
  Value more = e.add(own, 1);
  scf::YieldOp::create(e, e.select(e.less(offset, limit), more, own));

  e.setInsertionPointAfter(loop);
  e.set(op, {NVVM::ReduxOp::create(e, e.getI32Type(), loop.getResult(0),
                                   NVVM::ReduxKind::ADD, e.i32(-1))});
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
  Value largest = NVVM::ReduxOp::create(e, e.getI32Type(), own,
                                        NVVM::ReduxKind::MAX, e.i32(-1));
  e.buildIf(e.equal(e.lane, 0), [&] {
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
  patterns.add(lowerStoreScalar);
  patterns.add(lowerStoreMax);
  patterns.add(lowerExtent);
}

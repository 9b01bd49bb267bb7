// Instances of one CUDA graph have the same parameters, so several grids may
// run at once with one work counter. The first to arrive owns it and claims its
// items from it. The others take theirs in a fixed order.
//
// A counter is a 32-bit count of claims and, 8 bytes on, a 64-bit owner, which
// is zero or names a grid. All the CTAs of a grid must agree on whether it is
// the owner. So a grid that is turned away sets the owner's lowest bit, after
// which the owner never changes. Otherwise the last claim frees the counter.

#include "WorkItems/WorkCounter.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

constexpr int64_t kContested = 1, kOwnerOffset = 8;

static Value i64(Emitter &e, int64_t value) {
  return arith::ConstantOp::create(e, e.getI64IntegerAttr(value));
}

/// A name that is not zero and leaves the lowest bit clear.
static Value getGridName(Emitter &e) {
  // LLVM's intrinsic reads only half of the register.
  Value id = e.inlineAsm("mov.u64 $0, %gridid;", "=l", e.getI64Type(), {},
                         /*pinned=*/true)
                 .front();
  return e.bitOr(e.shl(id, i64(e, 2)), i64(e, 2));
}

static Value getOwnerAddress(Emitter &e, Value counter) {
  return LLVM::GEPOp::create(e, counter.getType(), e.getI8Type(), counter,
                             ValueRange{e.i32(kOwnerOffset)});
}

/// Replaces the owner if it is `expected`, and returns what it was.
static Value replaceOwner(Emitter &e, Value counter, Value expected,
                          Value owner, LLVM::AtomicOrdering ordering) {
  Value outcome = LLVM::AtomicCmpXchgOp::create(
      e, getOwnerAddress(e, counter), expected, owner, ordering,
      LLVM::AtomicOrdering::monotonic, "device");
  return LLVM::ExtractValueOp::create(e, outcome, int64_t{0});
}

/// Takes the counter if it is free, and returns whether this grid owns it.
static Value takeCounter(Emitter &e, Value counter) {
  Value name = getGridName(e), none = i64(e, 0);
  auto take = [&] {
    Value owner =
        replaceOwner(e, counter, none, name, LLVM::AtomicOrdering::acquire);
    return e.bitOr(e.equal(owner, none),
                   e.equal(e.bitAnd(owner, i64(e, ~kContested)), name));
  };
  // The owner may leave, and a CTA of this grid follow it, before the mark.
  auto contest = [&]() -> Registers {
    LLVM::AtomicRMWOp::create(e, LLVM::AtomicBinOp::_or,
                              getOwnerAddress(e, counter), i64(e, kContested),
                              LLVM::AtomicOrdering::monotonic, "device");
    return {take()};
  };
  auto owns = [&]() -> Registers { return {e.i1(true)}; };
  return e.buildIfElse(take(), owns, contest).front();
}

/// There are as many claims as items, so the last one wraps the count to zero.
static Value claimFromCounter(Emitter &e, Value counter, Value grid,
                              Value count) {
  Value last = e.sub(count, 1);
  Value claimed =
      LLVM::AtomicRMWOp::create(e, LLVM::AtomicBinOp::uinc_wrap, counter, last,
                                LLVM::AtomicOrdering::monotonic, "device");
  e.buildIf(e.equal(claimed, last), [&] {
    replaceOwner(e, counter, getGridName(e), i64(e, 0),
                 LLVM::AtomicOrdering::release);
  });
  return e.add(e.min(claimed, e.sub(count, grid)), grid);
}

/// Every other round goes backwards, which evens out items that get shorter.
static Value takeInFixedOrder(Emitter &e, Value round, Value grid,
                              Value count) {
  Value cta = NVVM::BlockIdXOp::create(e, e.getI32Type());
  Value place =
      e.select(e.equal(e.bitAnd(round, 1), 0), cta, e.sub(e.sub(grid, 1), cta));
  return arith::MinUIOp::create(e, e.add(e.mul(round, grid), place), count);
}

Value pipe::claimItem(Emitter &e, Value slot, Value grid, Value count) {
  Value counter = e.getParam(host::ParamKind::Counter, nullptr);
  Value earlier = e.scalar(slot);
  // An item takes one word of its slot, so the ring's second word is spare.
  auto ring = static_cast<int64_t>(
      Channel::ofSlot(slot).getRing().getOffset().value_or(0));
  // With a constant address here, ptxas keeps the role's other addresses out of
  // uniform registers.
  Value isOwner = e.getSharedPointer(e.pinWord(e.i32(ring + 4)));
  e.buildIf(e.equal(earlier, 0), [&] {
    LLVM::StoreOp::create(e, e.select(takeCounter(e, counter), 1, 0), isOwner);
  });
  return e
      .buildIfElse(
          e.differ(Value(LLVM::LoadOp::create(e, e.getI32Type(), isOwner)), 0),
          [&]() -> Registers {
            return {claimFromCounter(e, counter, grid, count)};
          },
          [&]() -> Registers {
            return {takeInFixedOrder(e, e.add(earlier, 1), grid, count)};
          })
      .front();
}

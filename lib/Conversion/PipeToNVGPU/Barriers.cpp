// Channels as mbarriers and fences, and ping-pong as named barriers.
//
// Ticket t of a channel uses its full and empty barriers number t % depth, in
// their phase t / depth. Only channels in tensor memory order accesses to it,
// as fa4-pipe-check-protocol makes sure.

#include "Emitter.h"

#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

namespace {
enum class Side : uint8_t { Full, Empty };
} // namespace

static int64_t getDepth(Channel channel) {
  return static_cast<int64_t>(channel.getRing().getDepth());
}

static Value toIndex(Emitter &e, ScalarBuilder::Int value) {
  return e.createOrFold<arith::IndexCastOp>(e.getIndexType(), e.i32(value));
}

/// The ring's barriers, and the index among them of the ticket's.
static std::pair<Value, Value>
getBarrier(Emitter &e, Channel channel, Side side, ScalarBuilder::Int ticket) {
  RingOp ring = channel.getRing();
  Value buffer =
      e.getSharedView(static_cast<int64_t>(ring.getBarriers().value_or(0)),
                      ring.getBarrierCount(), e.getI64Type());
  auto type = nvgpu::MBarrierGroupType::get(
      e.getContext(), cast<MemRefType>(buffer.getType()).getMemorySpace(),
      ring.getBarrierCount());
  int64_t first =
      (2 * channel.getIndex() + (side == Side::Empty)) * getDepth(channel);
  return {UnrealizedConversionCastOp::create(e, type, buffer).getResult(0),
          toIndex(e, e.add(e.rem(ticket, getDepth(channel)), first))};
}

std::pair<Value, Value> pipe::getFullBarrier(Emitter &e, Value slot) {
  return getBarrier(e, Channel::ofSlot(slot), Side::Full, e.scalar(slot));
}

/// How many arrivals one signal of `role` makes.
static int64_t countArrivals(RoleOp role, Agent after) {
  if (role.isIssuer())
    return 1;
  return static_cast<int64_t>(role.getWarps()) *
         (after == Agent::Mma ? 1 : kWarpThreads);
}

template <typename SignalOp>
static LogicalResult initializeSide(Emitter &e, Channel channel, Side side) {
  llvm::MapVector<Operation *, int64_t> arrivals;
  for (SignalOp signal : channel.getOps<SignalOp>()) {
    auto role = signal->template getParentOfType<RoleOp>();
    int64_t count = countArrivals(role, signal.getAfter());
    if (arrivals.try_emplace(role, count).first->second != count)
      return signal.emitOpError("must wait for the same agent as the role's "
                                "other signals of '")
             << channel.getName() << "'";
  }
  int64_t total = llvm::sum_of(llvm::make_second_range(arrivals));
  for (int64_t ticket = 0; total > 0 && ticket < getDepth(channel); ++ticket) {
    auto [group, index] = getBarrier(e, channel, side, ticket);
    nvgpu::MBarrierInitOp::create(e, group, toIndex(e, total), index, nullptr);
  }
  return success();
}

LogicalResult pipe::initializeBarriers(Emitter &e, tile::KernelOp kernel) {
  for (RingOp ring : kernel.getOps<RingOp>()) {
    e.setLoc(ring.getLoc());
    for (Value channel : ring.getChannels())
      if (failed(initializeSide<CommitOp>(e, Channel(channel), Side::Full)) ||
          failed(initializeSide<ReleaseOp>(e, Channel(channel), Side::Empty)))
        return failure();
  }
  e.setLoc(kernel.getLoc());
  NVVM::FenceMbarrierInitOp::create(e);
  return success();
}

/// Waits for the phase of `ticket - lag`. Before ticket 0 that is a phase of
/// parity 1, which a fresh barrier counts as complete.
static void waitFor(Emitter &e, Channel channel, Side side, Value ticket,
                    int64_t lag) {
  Value ahead = e.add(ticket, getDepth(channel) - lag);
  Value parity = e.bitXor(e.rem(e.div(ahead, getDepth(channel)), 2), 1);
  auto [group, index] = getBarrier(e, channel, side, ahead);
  Value address = nvgpu::MBarrierGetOp::create(e, e.getI32Type(), group, index);
  // Upstream's op always gives a time limit. ptxas then keeps the enclosing
  // loops' counters out of uniform registers, and spills.
  e.inlineAsm("{ .reg .pred p; RETRY: "
              "mbarrier.try_wait.parity.shared::cta.b64 p, [$0], $1; "
              "@!p bra RETRY; }",
              "r,r,~{memory}", {}, {address, parity}, /*pinned=*/true);
}

/// Whether `op` waits for something that tcgen05 instructions go on to use:
/// tensor memory, or the operand of an MMA.
static bool waitsForTcgen05(Emitter &e, Operation &op) {
  return isa<WaitOp, AcquireOp>(op) &&
         (Channel::ofSlot(op.getOperand(0)).getSpace() == Space::Tensor ||
          contains<MmaOp>(e.role));
}

/// One fence serves a run of waits.
static void fenceAfterWait(Emitter &e, Operation *op) {
  auto later = getLaterEffects(op);
  if (waitsForTcgen05(e, *op) &&
      (later.empty() || !waitsForTcgen05(e, *later.begin())))
    fenceTensorMemory(e, NVVM::Tcgen05FenceKind::AFTER_THREAD_SYNC);
}

static void lowerWait(Emitter &e, WaitOp op) {
  waitFor(e, Channel::ofSlot(op.getSlot()), Side::Full, e.scalar(op.getSlot()),
          0);
  fenceAfterWait(e, op);
}

static void lowerAcquire(Emitter &e, AcquireOp op) {
  auto [previous, lag] = Channel::ofSlot(op.getSlot()).getPredecessor();
  waitFor(e, previous, Side::Empty, e.scalar(op.getSlot()), lag);
  fenceAfterWait(e, op);
}

/// Whether TMA or an MMA touches the ring's slots.
static bool usesAsyncProxy(RingOp ring) {
  return llvm::any_of(ring->getUsers(), [](Operation *slot) {
    return llvm::any_of(
        slot->getUsers(),
        llvm::IsaPred<CopyInOp, CopyOutOp, MmaOp, RegisterMmaOp>);
  });
}

static bool needsProxyFence(Channel channel) {
  return channel.getSpace() == Space::Shared &&
         usesAsyncProxy(channel.getRing());
}

/// Whether `op` directly follows a release that had a proxy fence.
static bool followsProxyFence(Operation *op) {
  auto release = dyn_cast_if_present<ReleaseOp>(op->getPrevNode());
  return release && release.getAfter() == Agent::Threads &&
         needsProxyFence(Channel::ofSlot(release.getSlot()));
}

static void finishThreadAccesses(Emitter &e, Operation *op, Channel channel) {
  if (channel.getSpace() == Space::Tensor) {
    fenceTensorMemory(e, NVVM::Tcgen05FenceKind::BEFORE_THREAD_SYNC);
  } else if (needsProxyFence(channel) && !followsProxyFence(op)) {
    // Reads need this as much as writes: an arrival can overtake a load, and
    // TMA then refills the slot under it.
    NVVM::FenceProxyOp::create(
        e, NVVM::ProxyKind::async_shared,
        NVVM::SharedSpaceAttr::get(e.getContext(),
                                   NVVM::SharedSpace::shared_cta));
  }
}

static LogicalResult signal(Emitter &e, Operation *op, Side side, Agent after) {
  Value slot = op->getOperand(0);
  Channel channel = Channel::ofSlot(slot);
  auto [group, index] = getBarrier(e, channel, side, e.scalar(slot));
  auto arrive = [&, group = group, index = index] {
    nvgpu::MBarrierArriveOp::create(e, group, index);
  };

  if (after == Agent::Threads) {
    finishThreadAccesses(e, op, channel);
    arrive();
  } else if (after == Agent::Mma && !e.role.isIssuer()) {
    // The warp has awaited its MMAs already.
    e.buildIf(e.equal(e.lane, 0), arrive);
  } else if (after == Agent::Mma && e.chip.hasTensorMemory()) {
    auto pointer = LLVM::LLVMPointerType::get(e.getContext(), 3);
    Value address =
        nvgpu::MBarrierGetOp::create(e, e.getI32Type(), group, index);
    NVVM::Tcgen05CommitOp::create(e,
                                  LLVM::IntToPtrOp::create(e, pointer, address),
                                  /*multicastMask=*/nullptr);
  } else if (after == Agent::Mma || !e.role.isIssuer()) {
    return op->emitOpError("waits for an agent that role ")
           << e.role.getNameAttr() << " cannot start";
  } else if (side == Side::Full) {
    nvgpu::MBarrierArriveExpectTxOp::create(
        e, group, toIndex(e, getTileBytes(channel.getTile())), index, nullptr);
  } else {
    NVVM::CpAsyncBulkWaitGroupOp::create(e, 0, /*read=*/e.getUnitAttr());
    arrive();
  }
  return success();
}

static LogicalResult lowerCommit(Emitter &e, CommitOp op) {
  if (failed(signal(e, op, Side::Full, op.getAfter())))
    return failure();
  // Another role is waiting, so later work must not get in ahead of the signal.
  if (!e.role.isIssuer())
    e.fenceScheduler();
  return success();
}

static LogicalResult lowerRelease(Emitter &e, ReleaseOp op) {
  return signal(e, op, Side::Empty, op.getAfter());
}

/// The named barrier of the role's warpgroup `steps` after this one. Barrier 0
/// belongs to the whole CTA.
static Value getTurnBarrier(Emitter &e, int64_t steps) {
  auto groups = static_cast<int64_t>(e.role.getWarps()) / kWarpsPerGroup;
  Value group = e.div(e.warpInRole, kWarpsPerGroup);
  if (steps != 0)
    group = e.rem(e.add(group, steps), groups);
  return e.add(group, 1 + e.role.getFirstWarp() / kWarpsPerGroup);
}

static void passTurn(Emitter &e) {
  Value barrier = getTurnBarrier(e, 1);
  NVVM::BarrierArriveOp::create(e, barrier,
                                e.i32(int64_t{2} * kWarpGroupThreads));
}

static void lowerPassTurn(Emitter &e, PassTurnOp op) {
  if (op.getFenced())
    e.fenceScheduler();
  passTurn(e);
  if (op.getFenced())
    e.fenceScheduler();
}

static void lowerTakeTurn(Emitter &e, TakeTurnOp op) {
  Value barrier = getTurnBarrier(e, 0);
  if (op.getFenced())
    e.fenceScheduler();
  NVVM::BarrierOp::create(
      e, Type(), barrier, e.i32(int64_t{2} * kWarpGroupThreads),
      /*reductionOp=*/nullptr, /*reductionPredicate=*/nullptr);
  if (op.getFenced())
    e.fenceScheduler();
}

void pipe::initializeTurns(Emitter &e) {
  if (!contains<TakeTurnOp>(e.role))
    return;
  auto lastGroup = static_cast<int64_t>(e.role.getWarps()) / kWarpsPerGroup - 1;
  e.buildIf(e.equal(e.div(e.warpInRole, kWarpsPerGroup), lastGroup),
            [&] { passTurn(e); });
}

void pipe::populateBarrierPatterns(Patterns &patterns) {
  patterns.add(lowerAcquire);
  patterns.add(lowerCommit);
  patterns.add(lowerWait);
  patterns.add(lowerRelease);
  patterns.add(lowerTakeTurn);
  patterns.add(lowerPassTurn);
}

// Channels as mbarriers and fences.
//
// Ticket t of a channel uses its full and empty barriers number t % depth, in
// their phase t / depth. Only channels in tensor memory order accesses to it,
// as fa4-pipe-check-protocol makes sure.

#include "Tcgen05/TensorMemory.h"

#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

namespace {
enum class Side : uint8_t { Full, Empty, Early };
/// Which CTAs of a cluster a signal goes to.
enum class Reach : uint8_t { Own, First, Both };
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
  int64_t group = side == Side::Early
                      ? int64_t{2} * ring.getNumResults() + channel.getIndex()
                      : 2 * channel.getIndex() + (side == Side::Empty);
  int64_t first = group * getDepth(channel);
  return {UnrealizedConversionCastOp::create(e, type, buffer).getResult(0),
          toIndex(e, e.add(e.rem(ticket, getDepth(channel)), first))};
}

std::pair<Value, Value> pipe::getFullBarrier(Emitter &e, Value slot) {
  return getBarrier(e, Channel::ofSlot(slot), Side::Full, e.scalar(slot));
}

Value pipe::getBarrierPointer(Emitter &e, std::pair<Value, Value> barrier) {
  Value address = nvgpu::MBarrierGetOp::create(e, e.getI32Type(), barrier.first,
                                               barrier.second);
  return LLVM::IntToPtrOp::create(
      e, LLVM::LLVMPointerType::get(e.getContext(), kSharedSpace), address);
}

/// A CTA that loads a tile of its own still signals the other, which could
/// otherwise free a slot twice before this one has seen the first.
static bool mayDiffer(CopyInOp copy) {
  return !copy.getMulticast() || !matchPattern(copy.getMulticast(), m_One());
}

static bool isInPairedRole(Operation *op) {
  auto role = op->getParentOfType<RoleOp>();
  return role.isIssuer() && hasPairedMma(role);
}

static SmallVector<Operation *> findWaits(Channel channel, Side side) {
  if (side != Side::Empty)
    return llvm::to_vector_of<Operation *>(channel.getOps<WaitOp>());
  SmallVector<Operation *> acquires;
  for (Value next : channel.getRing().getChannels())
    if (Channel(next).getPredecessor().first == channel)
      llvm::append_range(acquires, Channel(next).getOps<AcquireOp>());
  return acquires;
}

/// For a signal that both CTAs give.
static Reach findReach(Channel channel, Side side) {
  if (isMulticast(channel.getRing()))
    return side == Side::Empty ||
                   llvm::any_of(channel.getOps<CopyInOp>(), mayDiffer)
               ? Reach::Both
               : Reach::Own;
  SmallVector<Operation *> waits = findWaits(channel, side);
  return llvm::none_of(waits, isInPairedRole)  ? Reach::Own
         : llvm::all_of(waits, isInPairedRole) ? Reach::First
                                               : Reach::Both;
}

bool pipe::isCopiedForPair(Channel channel) {
  return findReach(channel, Side::Full) == Reach::First;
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
    if (findReach(channel, side) != Reach::Own && !isInPairedRole(signal))
      count *= kClusterCtas;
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
          failed(initializeSide<ReleaseOp>(e, Channel(channel), Side::Empty)) ||
          (!Channel(channel).getOps<CommitEarlyOp>().empty() &&
           failed(initializeSide<CommitOp>(e, Channel(channel), Side::Early))))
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
  return isa<WaitOp, WaitEarlyOp, AcquireOp>(op) &&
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

static void fenceAsyncProxy(Emitter &e) {
  NVVM::FenceProxyOp::create(
      e, NVVM::ProxyKind::async_shared,
      NVVM::SharedSpaceAttr::get(e.getContext(),
                                 NVVM::SharedSpace::shared_cta));
}

/// Whether `op` reaches shared memory by the async proxy, as TMA does.
static bool usesAsyncProxy(Operation *op) {
  return isAsyncMma(op) || (isa<CopyInOp, CopyOutOp>(op) && !isCpAsync(op));
}

/// Whether the proxy fence after threads have filled a slot comes on the side
/// that waits. A writer's would hold it until its stores had got past the
/// operands of running MMAs. That matters for sums that leave in every
/// iteration, and for a factor that a role's warpgroups exchange.
static bool isFencedAfterWait(Channel channel) {
  auto isOwnFactor = [&](WriteOp write) {
    auto readers = channel.getOps<RegisterMmaOp>();
    return !readers.empty() && llvm::all_of(readers, [&](RegisterMmaOp mma) {
      return isAsyncMma(mma) &&
             mma->getParentOfType<RoleOp>() == write->getParentOfType<RoleOp>();
    });
  };
  // A pair's MMA reads in both CTAs, and a fence serves only its own.
  if (!channel.getOps<MmaOp>().empty())
    return false;
  return llvm::any_of(channel.getOps<WriteOp>(), isOwnFactor) ||
         llvm::any_of(channel.getOps<CopyOutOp>(),
                      [](CopyOutOp copy) { return copy.getAccumulates(); });
}

template <typename Op, Side side>
static void lowerWait(Emitter &e, Op op) {
  Channel channel = Channel::ofSlot(op.getSlot());
  waitFor(e, channel, side, e.scalar(op.getSlot()), 0);
  // cp.async writes by the generic proxy. The threads that start it do not wait
  // for it, so the fence has to be on this side.
  if (SmallVector<Operation *> users = channel.getUsers();
      (llvm::any_of(users, isCpAsync) && llvm::any_of(users, usesAsyncProxy)) ||
      isFencedAfterWait(channel))
    fenceAsyncProxy(e);
  fenceAfterWait(e, op);
}

static void lowerAcquire(Emitter &e, AcquireOp op) {
  auto [previous, lag] = Channel::ofSlot(op.getSlot()).getPredecessor();
  waitFor(e, previous, Side::Empty, e.scalar(op.getSlot()), lag);
  fenceAfterWait(e, op);
}

/// Whether the async proxy touches any slot of the ring that `signal` is for.
static bool needsProxyFence(Operation *signal) {
  Channel channel = Channel::ofSlot(signal->getOperand(0));
  return channel.getSpace() == Space::Shared &&
         !(isa<CommitOp>(signal) && isFencedAfterWait(channel)) &&
         llvm::any_of(channel.getRing().getChannels(), [](Value member) {
           return llvm::any_of(Channel(member).getUsers(), usesAsyncProxy);
         });
}

/// Whether `op` directly follows a release that had a proxy fence, or is the
/// second of two such commits.
static bool followsProxyFence(Operation *op) {
  Operation *previous = op->getPrevNode();
  auto release = dyn_cast_if_present<ReleaseOp>(previous);
  auto commit =
      isa<CommitOp>(op) ? dyn_cast_if_present<CommitOp>(previous) : nullptr;
  return (release || commit) &&
         (release ? release.getAfter() : commit.getAfter()) == Agent::Threads &&
         needsProxyFence(previous);
}

static void finishThreadAccesses(Emitter &e, Operation *op, Channel channel) {
  if (channel.getSpace() == Space::Tensor) {
    fenceTensorMemory(e, NVVM::Tcgen05FenceKind::BEFORE_THREAD_SYNC);
  } else if (needsProxyFence(op) && !followsProxyFence(op)) {
    // Reads need this as much as writes: an arrival can overtake a load, and
    // TMA then refills the slot under it.
    fenceAsyncProxy(e);
  }
}

namespace {
/// One signal on its way to one barrier, in each CTA that it must reach.
class Signal {
public:
  Signal(Emitter &e, Operation *op, Side side)
      : e(e), channel(Channel::ofSlot(op->getOperand(0))),
        barrier(getBarrier(e, channel, side, e.scalar(op->getOperand(0)))),
        reach(findReach(channel, side)) {
    // Such a role runs in the first CTA alone, and signals for both.
    if (isInPairedRole(op))
      reach = reach == Reach::First ? Reach::Own : Reach::Both;
  }

  void arrive() {
    if (reach == Reach::Own)
      nvgpu::MBarrierArriveOp::create(e, barrier.first, barrier.second);
    else
      for (int64_t rank : llvm::seq(countCtas()))
        arriveAt(e.i32(rank));
  }

  void arriveForWarp() {
    if (reach == Reach::Own)
      e.buildIf(e.equal(e.lane, 0), [&] { arrive(); });
    else
      e.buildIf(e.less(e.lane, countCtas()), [&] { arriveAt(e.lane); });
  }

  void arriveAfterMmas() {
    NVVM::Tcgen05CommitOp::create(
        e, getBarrierPointer(e, barrier),
        reach == Reach::Own ? nullptr : getClusterMask(e), e.ctaGroup);
  }

  /// The first arrival is extra, and orders only the thread's copies. The
  /// second orders its other accesses, as any signal does.
  void arriveAfterCpAsync() {
    NVVM::CpAsyncMBarrierArriveOp::create(e, getBarrierPointer(e, barrier),
                                          /*noinc=*/false);
    if (!e.role.isIssuer())
      return arrive();
    NVVM::SyncWarpOp::create(e, e.i32(-1));
    e.buildElected([&] { arrive(); });
  }

  bool staysInCta() const { return reach == Reach::Own; }

  void expectBytes() {
    Value bytes = e.i32(getTileBytes(channel.getTile()));
    if (reach == Reach::First) {
      NVVM::MBarrierArriveExpectTxOp::create(
          e, Type(), e.mapToCta(getBarrierPointer(e, barrier), 0), bytes,
          NVVM::MemScopeKind::CTA, /*relaxed=*/false, /*predicate=*/nullptr);
      return;
    }
    nvgpu::MBarrierArriveExpectTxOp::create(e, barrier.first, toIndex(e, bytes),
                                            barrier.second, nullptr);
    if (reach == Reach::Both)
      arriveAt(e.bitXor(e.getRank(), 1));
  }

private:
  int64_t countCtas() const { return reach == Reach::Both ? kClusterCtas : 1; }

  /// No thread reads what those of another CTA wrote, so this does without the
  /// cluster's scope and its fence. An MMA of the pair may, after the writers'
  /// proxy fence, as in CUTLASS's emulated FP32 kernels.
  void arriveAt(Value rank) {
    NVVM::MBarrierArriveOp::create(
        e, Type(), e.mapToCta(getBarrierPointer(e, barrier), rank),
        /*count=*/nullptr, NVVM::MemScopeKind::CTA, /*relaxed=*/false);
  }

  Emitter &e;
  Channel channel;
  std::pair<Value, Value> barrier;
  Reach reach;
};
} // namespace

static LogicalResult signal(Emitter &e, Operation *op, Side side, Agent after) {
  Signal signal(e, op, side);
  if (after == Agent::Threads) {
    finishThreadAccesses(e, op, Channel::ofSlot(op->getOperand(0)));
    signal.arrive();
  } else if (after == Agent::Mma && !e.role.isIssuer()) {
    // The warp has awaited its MMAs already.
    signal.arriveForWarp();
  } else if (after == Agent::Mma && e.role.getMma() == tile::MmaKind::Tcgen05) {
    signal.arriveAfterMmas();
  } else if (after == Agent::Copy && side == Side::Full &&
             llvm::any_of(Channel::ofSlot(op->getOperand(0)).getUsers(),
                          isCpAsync)) {
    if (!signal.staysInCta())
      return op->emitOpError("follows cp.async, which cannot signal another "
                             "CTA");
    signal.arriveAfterCpAsync();
  } else if (after == Agent::Mma || !e.role.isIssuer()) {
    return op->emitOpError("waits for an agent that role ")
           << e.role.getNameAttr() << " cannot start";
  } else if (side == Side::Full) {
    signal.expectBytes();
  } else {
    NVVM::CpAsyncBulkWaitGroupOp::create(e, 0, /*read=*/e.getUnitAttr());
    signal.arrive();
  }
  return success();
}

static LogicalResult lowerCommitEarly(Emitter &e, CommitEarlyOp op) {
  if (e.role.isIssuer() || op.getSlot().getType().getSpace() != Space::Tensor)
    return op.emitOpError("needs a role whose threads write tensor memory");
  LogicalResult status = signal(e, op, Side::Early, Agent::Threads);
  e.fenceScheduler();
  e.deferUnusedWork();
  return status;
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

void pipe::populateBarrierPatterns(Patterns &patterns) {
  patterns.add(lowerAcquire);
  patterns.add(lowerCommit);
  patterns.add(lowerWait<WaitOp, Side::Full>);
  patterns.add(lowerRelease);
  patterns.add(lowerCommitEarly);
  patterns.add(lowerWait<WaitEarlyOp, Side::Early>);
}

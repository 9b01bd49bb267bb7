#include "Protocol.h"

#include "fa4/Target/Chip.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

namespace {
/// For each thread and each of its workers, how much of its work is known to
/// have finished.
using Clock = SmallVector<int64_t>;

/// What works for a thread. A load's completion says nothing of any store's.
/// Waits count apart from accesses, since some signals vouch only for them.
enum class Worker : uint8_t { Threads, Waits, Load, Store, Mma };
constexpr int64_t kWorkers = 5;

/// Whose work a signal waits for.
Worker getAwaited(Operation *signal) {
  Agent after =
      TypeSwitch<Operation *, Agent>(signal)
          .Case<CommitOp, ReleaseOp>([](auto s) { return s.getAfter(); })
          .Default(Agent::Threads);
  if (after == Agent::Copy)
    return isa<CommitOp>(signal) ? Worker::Load : Worker::Store;
  return after == Agent::Mma ? Worker::Mma : Worker::Threads;
}

/// A point in the work of one worker of one thread.
struct Stamp {
  int64_t component, time;
  bool precedes(const Clock &clock) const { return clock[component] >= time; }
};

/// Stands for a warp. A larger role gets one for each warpgroup, and at least
/// two, as its warps drift apart.
struct Thread {
  RoleOp role;
  int64_t id, indexInRole, countInRole;
  ArrayRef<Event> remaining;
  Clock clock = {};
  /// What channels in tensor memory have told. Only they come with the fences
  /// that order accesses to it.
  Clock tensorClock = {};
  std::array<int64_t, kWorkers> started = {};
  int64_t turnsTaken = 0, turnsPassed = 0;

  int64_t component(Worker worker) const {
    return id * kWorkers + static_cast<int64_t>(worker);
  }
  Stamp start(Worker worker) {
    Stamp stamp{component(worker), ++started[static_cast<size_t>(worker)]};
    if (worker == Worker::Threads || worker == Worker::Waits)
      clock[stamp.component] = tensorClock[stamp.component] = stamp.time;
    return stamp;
  }
  int64_t count(Worker worker) const {
    return started[static_cast<size_t>(worker)];
  }
};

/// An event's wait for, or arrival at, one phase of a barrier.
struct Sync {
  /// The barrier's owner and index, and the ticket.
  using Key = std::tuple<const void *, int64_t, int64_t>;

  const void *owner;
  int64_t barrier, ticket;
  /// The same barrier serves every `period`-th ticket.
  int64_t period;
  bool arrives;
  bool ordersTensorMemory = false;

  Key key(int64_t earlier = 0) const {
    return {owner, barrier, ticket - earlier};
  }
};

struct Phase {
  int64_t arrivalsLeft = 0, waitsLeft = 0;
  bool anyArrival = false;
  Clock clock, tensorClock;
  SmallVector<Stamp, 2> waits;

  bool isComplete() const { return anyArrival && arrivalsLeft == 0; }
  bool isKnownComplete(const Clock &observer) const {
    return isComplete() && llvm::equal(clock, observer, std::less_equal<>());
  }
};

struct Access {
  const Thread *thread;
  Operation *op;
  Channel channel;
  int64_t ticket;
  Worker worker;
  bool writes;
  Stamp stamp;
};

void join(Clock &into, const Clock &from) {
  into.resize(from.size());
  for (auto [mine, theirs] : llvm::zip(into, from))
    mine = std::max(mine, theirs);
}

/// Whether `read` is an MMA that stops short of the columns that `write` fills.
bool stopsShortOf(const Access &read, const Access &write) {
  auto mma = dyn_cast<MmaOp>(read.op);
  auto late = dyn_cast<WriteOp>(write.op);
  if (!mma || !late || !(read.channel == write.channel) ||
      read.ticket != write.ticket ||
      !(Channel::ofSlot(mma.getLhs()) == read.channel))
    return false;
  std::optional<ArrayRef<int64_t>> part = mma.getContracts();
  return part && llvm::sum_of(*part) <= static_cast<int64_t>(late.getColumn());
}

/// Whether, of one role's warps, `read` takes what another's `write` leaves.
bool takesOthersRows(const Access &read, const Access &write) {
  return !read.writes &&
         (isa<RegisterMmaOp>(read.op) || isa<WriteTransposedOp>(write.op));
}

/// The columns that a read or a write of threads spans, from and to.
std::pair<int64_t, int64_t> getColumns(const Access &access) {
  auto span = [](auto op, RankedTensorType tile) {
    auto first = static_cast<int64_t>(op.getColumn());
    return std::pair(first, first + tile.getShape().back());
  };
  if (auto read = dyn_cast<ReadOp>(access.op))
    return span(read, read.getType());
  if (auto write = dyn_cast<WriteOp>(access.op))
    return span(write, write.getValue().getType());
  return {0, access.channel.getTile().getShape().back()};
}

bool hasShares(const Access &access) {
  auto read = dyn_cast<ReadOp>(access.op);
  auto write = dyn_cast<WriteOp>(access.op);
  return (read && read.getShares() > 1) || (write && write.getShares() > 1);
}

/// Which columns a warp of a grid has depends on the width of the access,
/// unless that is a part of each warp's share.
bool giveWarpsSameColumns(const Access &one, const Access &other) {
  auto keepsShares = [](const Access &access) {
    return hasShares(access) ||
           getColumns(access) ==
               std::pair<int64_t, int64_t>(
                   0, access.channel.getTile().getShape().back());
  };
  if (hasShares(one) || hasShares(other))
    return one.channel == other.channel && keepsShares(one) &&
           keepsShares(other);
  auto mine = getColumns(one), theirs = getColumns(other);
  return one.channel == other.channel &&
         (mine == theirs || mine.second <= theirs.first ||
          theirs.second <= mine.first);
}

/// Whether two accesses to one slot are safe without synchronization.
bool needsNoOrder(const Access &earlier, const Access &later) {
  if ((!earlier.writes && !later.writes) || stopsShortOf(earlier, later) ||
      stopsShortOf(later, earlier))
    return true;
  RoleOp role = earlier.thread->role;
  if (role != later.thread->role)
    return false;
  if (role.getColumnWarps() > 1 && !giveWarpsSameColumns(earlier, later))
    return false;
  bool inTensorMemory = later.channel.getSpace() == Space::Tensor;
  // Each warp has its own rows of a tile, and its own tensor-memory lanes.
  if (earlier.worker == Worker::Threads && later.worker == Worker::Threads &&
      !(takesOthersRows(earlier, later) || takesOthersRows(later, earlier)))
    return inTensorMemory ||
           (earlier.channel == later.channel && earlier.ticket == later.ticket);
  if (isCpAsync(earlier.op) && earlier.op == later.op)
    return earlier.ticket == later.ticket;
  // One thread's MMAs are ordered on one accumulator, and from reading an
  // operand to overwriting it.
  return inTensorMemory && earlier.worker == Worker::Mma &&
         later.worker == Worker::Mma && later.writes &&
         (!earlier.writes || earlier.channel == later.channel);
}

bool isWritten(OpOperand &slot) {
  return TypeSwitch<Operation *, bool>(slot.getOwner())
      .Case<MmaOp, TransposeOp>(
          [&](auto op) { return &slot == &op.getDestMutable(); })
      .Default(llvm::IsaPred<CopyInOp, GatherInOp, WriteOp, WriteTransposedOp,
                             ClaimOp>);
}

class Run {
public:
  Run(ArrayRef<Protocol::RoleTrace> traces, ArrayRef<Channel> unreleased,
      bool report)
      : unreleased(unreleased), report(report) {
    for (Protocol::RoleTrace const &trace : traces) {
      RoleOp role = trace.role;
      int64_t count =
          role.isIssuer()
              ? 1
              : std::max<int64_t>(2, role.getWarps() / kWarpsPerGroup);
      for (int64_t index : llvm::seq(count))
        threads.push_back({role, static_cast<int64_t>(threads.size()), index,
                           count, trace.events});
    }
    for (Thread &thread : threads) {
      thread.clock.assign(threads.size() * kWorkers, 0);
      thread.tensorClock = thread.clock;
      Thread counting = thread;
      for (const Event &event : thread.remaining) {
        if (std::optional<Sync> sync = getSync(counting, event)) {
          Phase &phase = phases[sync->key()];
          ++(sync->arrives ? phase.arrivalsLeft : phase.waitsLeft);
        }
        countTurns(counting, event);
      }
    }
  }

  LogicalResult run() {
    for (bool progress = true; progress;) {
      progress = false;
      for (Thread &thread : threads) {
        while (!thread.remaining.empty() && !isBlocked(thread)) {
          if (failed(execute(thread, thread.remaining.consume_front())))
            return failure();
          progress = true;
        }
      }
    }
    if (llvm::all_of(threads, [](Thread &t) { return t.remaining.empty(); }))
      return success();
    return report ? reportDeadlock() : failure();
  }

private:
  enum ChannelBarrier : uint8_t { Full, Empty, Early };

  static void countTurns(Thread &thread, const Event &event) {
    thread.turnsTaken += isa<TakeTurnOp>(event.op);
    thread.turnsPassed += isa<PassTurnOp>(event.op);
  }

  std::optional<Sync> getSync(const Thread &thread, const Event &event) const {
    Operation *op = event.op;
    const void *role = thread.role.getAsOpaquePointer();
    if (isa<PassTurnOp>(op))
      return Sync{role, (thread.indexInRole + 1) % thread.countInRole,
                  thread.turnsPassed, 1, true};
    if (isa<TakeTurnOp>(op))
      return Sync{role, thread.indexInRole,
                  thread.turnsTaken - (thread.indexInRole == 0), 1, false};
    bool isEarly = isa<CommitEarlyOp, WaitEarlyOp>(op);
    if (!isEarly && !isa<AcquireOp, CommitOp, WaitOp, ReleaseOp>(op))
      return std::nullopt;

    Channel channel = Channel::ofSlot(op->getOperand(0));
    int64_t lag = 0;
    if (isa<AcquireOp>(op))
      std::tie(channel, lag) = channel.getPredecessor();
    ChannelBarrier barrier = isEarly                     ? Early
                             : isa<CommitOp, WaitOp>(op) ? Full
                                                         : Empty;
    if (barrier == Empty && llvm::is_contained(unreleased, channel))
      return std::nullopt;
    return Sync{channel.getValue().getAsOpaquePointer(),
                barrier,
                event.tickets[0] - lag,
                static_cast<int64_t>(channel.getRing().getDepth()),
                isa<CommitOp, CommitEarlyOp, ReleaseOp>(op),
                channel.getSpace() == Space::Tensor};
  }

  bool isBlocked(const Thread &thread) {
    std::optional<Sync> sync = getSync(thread, thread.remaining.front());
    if (!sync || sync->arrives || sync->ticket < 0)
      return false;
    return !phases[sync->key()].isComplete();
  }

  LogicalResult execute(Thread &thread, const Event &event) {
    std::optional<Sync> sync = getSync(thread, event);
    countTurns(thread, event);
    if (sync && sync->arrives)
      return arrive(thread, event.op, *sync);
    if (sync)
      return wait(thread, event.op, *sync);

    int64_t &finishedMmas = thread.clock[thread.component(Worker::Mma)];
    if (auto await = dyn_cast<AwaitOp>(event.op)) {
      int64_t pending = static_cast<int64_t>(await.getPending());
      finishedMmas =
          std::max(finishedMmas, thread.count(Worker::Mma) - pending);
      return success();
    }
    if (isa<AcquireOp, ReleaseOp>(event.op))
      return success();
    if (failed(accessSlots(thread, event)))
      return failure();
    if (auto mma = dyn_cast<RegisterMmaOp>(event.op); mma && !mma.getAsync())
      finishedMmas = thread.count(Worker::Mma);
    return success();
  }

  LogicalResult wait(Thread &thread, Operation *op, const Sync &sync) {
    // Waits tell phases apart by parity alone.
    if (sync.ticket >= sync.period &&
        !phases[sync.key(sync.period)].isKnownComplete(thread.clock))
      return reportOverrun(thread, op,
                           "can wait at its barrier before the last signal is "
                           "given");

    Phase &phase = phases[sync.key()];
    if (phase.anyArrival)
      join(thread.clock, phase.clock);
    if (phase.anyArrival && sync.ordersTensorMemory)
      join(thread.tensorClock, phase.tensorClock);
    --phase.waitsLeft;
    phase.waits.push_back(thread.start(Worker::Waits));
    return success();
  }

  LogicalResult arrive(Thread &thread, Operation *op, const Sync &sync) {
    const Phase &before = phases[sync.key(sync.period)];
    if (before.waitsLeft > 0 || llvm::any_of(before.waits, [&](Stamp wait) {
          return !wait.precedes(thread.clock);
        }))
      return reportOverrun(thread, op,
                           "can signal its barrier again before the last "
                           "signal is seen");

    Phase &phase = phases[sync.key()];
    --phase.arrivalsLeft;
    phase.anyArrival = true;
    Worker after = getAwaited(op);
    Clock told = thread.clock;
    // After a wgmma one lane signals for its warp, and so does not order what
    // the other lanes have read or written.
    if (after == Worker::Mma && !thread.role.isIssuer())
      told[thread.component(Worker::Threads)] = 0;
    join(phase.clock, told);
    join(phase.tensorClock, thread.tensorClock);
    // A role that computes can make a signal wait only for its cp.async.
    if (thread.role.isIssuer() || after == Worker::Load)
      for (Clock *clock : {&phase.clock, &phase.tensorClock})
        (*clock)[thread.component(after)] = thread.count(after);
    return success();
  }

  LogicalResult accessSlots(Thread &thread, const Event &event) {
    Operation *op = event.op;
    Worker worker = isAsyncMma(op)                  ? Worker::Mma
                    : isa<CopyInOp, GatherInOp>(op) ? Worker::Load
                    : isa<CopyOutOp>(op)            ? Worker::Store
                                                    : Worker::Threads;
    Stamp stamp = thread.start(worker);
    for (auto [operand, ticket] :
         llvm::zip(op->getOpOperands(), event.tickets)) {
      if (!isa<SlotType>(operand.get().getType()))
        continue;
      if (failed(access({&thread, op, Channel::ofSlot(operand.get()), ticket,
                         worker, isWritten(operand), stamp})))
        return failure();
    }
    return success();
  }

  bool isKnownFinished(const Access &access, const Clock &clock) {
    if (!access.stamp.precedes(clock))
      return false;
    if (!isa<CopyInOp>(access.op) || isCpAsync(access.op))
      return true;
    // TMA's loads finish in any order, each on its own barrier.
    const void *owner = access.channel.getValue().getAsOpaquePointer();
    return llvm::any_of(phases[{owner, Full, access.ticket}].waits,
                        [&](Stamp wait) { return wait.precedes(clock); });
  }

  LogicalResult access(const Access &now) {
    RingOp ring = now.channel.getRing();
    int64_t slot = (now.ticket * now.channel.getSlotStride() +
                    now.channel.getFirstSlot()) %
                   static_cast<int64_t>(ring.getDepth());
    SmallVector<Access, 0> &history = accesses[{ring, slot}];
    const Clock &known = ring.getSpace() == Space::Tensor
                             ? now.thread->tensorClock
                             : now.thread->clock;
    for (const Access &earlier : history)
      if (!isKnownFinished(earlier, known) && !needsNoOrder(earlier, now))
        return reportConflict(now, "races with", &earlier);

    // Ordered accesses can still be in the wrong order.
    auto filled =
        llvm::find_if(llvm::reverse(history), [&](const Access &other) {
          return other.writes &&
                 (other.thread == now.thread || !needsNoOrder(other, now));
        });
    if (!now.writes && filled == history.rend())
      return reportConflict(now, "finds its slot empty");
    if (!now.writes &&
        !(filled->channel == now.channel && filled->ticket == now.ticket))
      return reportConflict(now, "finds in its slot", &*filled);
    history.push_back(now);
    return success();
  }

  LogicalResult reportOverrun(Thread &thread, Operation *op,
                              StringRef problem) const {
    if (!report)
      return failure();
    return op->emitOpError("in role ")
           << thread.role.getNameAttr() << " " << problem;
  }

  LogicalResult reportConflict(const Access &now, StringRef problem,
                               const Access *earlier = nullptr) const {
    if (!report)
      return failure();
    auto describe = [](const Access &access) {
      RoleOp role = access.thread->role;
      return llvm::formatv("the {0} of '{1}' ticket {2} in role \"{3}\"",
                           access.writes ? "write" : "read",
                           access.channel.getName(), access.ticket,
                           role.getName())
          .str();
    };
    InFlightDiagnostic diag = emitError(now.op->getLoc(), describe(now));
    diag << " " << problem;
    if (earlier)
      diag << " " << describe(*earlier);
    return diag;
  }

  LogicalResult reportDeadlock() {
    InFlightDiagnostic diag =
        emitError(threads.front().role->getParentOp()->getLoc(),
                  "the schedule deadlocks:");
    llvm::ListSeparator separator(";");
    RoleOp previous;
    for (Thread &thread : threads) {
      if (thread.remaining.empty() ||
          std::exchange(previous, thread.role) == thread.role)
        continue;
      const Event &event = thread.remaining.front();
      diag << StringRef(separator) << " " << thread.role.getNameAttr()
           << " waits for ";
      if (isa<TakeTurnOp>(event.op))
        diag << "its turn";
      else
        diag << (isa<AcquireOp>(event.op) ? "a slot for '" : "'")
             << Channel::ofSlot(event.op->getOperand(0)).getName()
             << "' ticket " << event.tickets[0];
    }
    return diag;
  }

  ArrayRef<Channel> unreleased;
  bool report;
  SmallVector<Thread, 0> threads;
  std::map<Sync::Key, Phase> phases;
  DenseMap<std::pair<Operation *, int64_t>, SmallVector<Access, 0>> accesses;
};
} // namespace

/// Whether some role has found that all its items take as long as the first.
static bool hasOneTripCount(tile::KernelOp kernel) {
  return llvm::any_of(kernel.getOps<RoleOp>(), [](RoleOp role) {
    return !role.getOps<tile::TripCountOp>().empty() &&
           llvm::any_of(role.getOps<scf::WhileOp>(), [](scf::WhileOp items) {
             return !contains<tile::TripCountOp>(items);
           });
  });
}

FailureOr<Protocol> Protocol::of(tile::KernelOp kernel) {
  int64_t deepest = 1;
  for (RingOp ring : kernel.getOps<RingOp>())
    deepest = std::max<int64_t>(deepest, ring.getDepth());
  int64_t many = 2 * deepest + 2;

  Protocol protocol;
  for (int64_t first : {int64_t{1}, int64_t{2}, int64_t{3}, many}) {
    // After the first work item: ones, or a mix that includes a long one.
    SmallVector<int64_t> trips(deepest + 3, 1);
    trips[0] = first;
    if (first > 1) {
      trips[1] = first == 2 ? many : 2;
      trips.back() = first;
    }
    if (hasOneTripCount(kernel))
      llvm::fill(trips, first);
    auto &sample = protocol.samples.emplace_back();
    for (RoleOp role : kernel.getOps<RoleOp>()) {
      FailureOr<SmallVector<Event>> events = traceRole(role, trips);
      if (failed(events))
        return failure();
      sample.push_back({role, std::move(*events)});
    }
  }
  return protocol;
}

DenseSet<Operation *> Protocol::findSlotReuse() const {
  DenseSet<Operation *> reuse;
  for (ArrayRef<RoleTrace> sample : samples) {
    DenseSet<std::pair<Value, int64_t>> awaited;
    for (const RoleTrace &trace : sample) {
      for (const Event &event : trace.events) {
        auto acquire = dyn_cast<AcquireOp>(event.op);
        if (!acquire)
          continue;
        auto [previous, lag] =
            Channel::ofSlot(acquire.getSlot()).getPredecessor();
        if (event.tickets[0] >= lag) {
          awaited.insert({previous.getValue(), event.tickets[0] - lag});
          reuse.insert(acquire);
        }
      }
    }
    for (const RoleTrace &trace : sample)
      for (const Event &event : trace.events)
        if (auto release = dyn_cast<ReleaseOp>(event.op))
          if (awaited.contains({Channel::ofSlot(release.getSlot()).getValue(),
                                event.tickets[0]}))
            reuse.insert(release);
  }
  return reuse;
}

LogicalResult Protocol::check(ArrayRef<Channel> unreleased, bool report) const {
  return success(llvm::all_of(samples, [&](ArrayRef<RoleTrace> sample) {
    return succeeded(Run(sample, unreleased, report).run());
  }));
}

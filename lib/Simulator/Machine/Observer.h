//===- Observer.h - What the machine tells of a run -----------------------===//
//
// The machine only executes. Whatever judges a run, such as the race checker or
// the timing estimate, listens to these events. An event is the doing of
// Cluster::operation if that is set, and otherwise of Cluster::step.
//
//===----------------------------------------------------------------------===//

#ifndef FA4_SIMULATOR_MACHINE_OBSERVER_H
#define FA4_SIMULATOR_MACHINE_OBSERVER_H

#include "Machine/Lanes.h"

#include <compare>
#include <vector>

namespace fa4sim {

struct AsyncOperation;
struct AsyncQueue;
class Cluster;
struct Step;

enum class SharedUse : uint8_t {
  Read,
  Write,
  /// A store of the very bytes that are there.
  Rewrite,
  /// By an atomic, or by a load or store that is volatile or has a memory
  /// order.
  StrongRead,
  StrongWrite,
  /// By red: strong, but it acquires nothing.
  ReductionRead,
  /// An operation on an mbarrier, which the machine tells of by other events.
  MBarrier,
};

enum class TensorUse : uint8_t {
  Load,       ///< tcgen05.ld
  Store,      ///< tcgen05.st
  Copy,       ///< tcgen05.cp
  MmaOperand, ///< A or scale factors.
  MmaAddTo,   ///< D, with its old value.
  MmaSet,     ///< D, without.
  Allocate,   ///< Told once for each CTA of the group.
  Deallocate, ///< Told by each warp, for each CTA of the group.
};

/// Cells of tensor memory. An MMA tells of each operand as one region.
struct TensorRegion {
  static constexpr unsigned groups = 8, groupLanes = 16;

  /// Bit g stands for lanes 16 g to 16 g + 15.
  uint8_t laneGroups;
  uint16_t firstColumn, columns;
  /// For an accumulator, the M of its MMA.
  uint16_t mmaRows = 0;
};

/// Instructions whose only effect is to order others.
enum class Ordering : uint8_t {
  WarpBarrier,
  ProxyFence,
  /// For the shared memory of the executing CTA alone.
  LocalProxyFence,
  /// A tcgen05.alloc returns.
  TensorAllocation,
  TensorFenceBefore,
  TensorFenceAfter,
  TensorLoadWait,
  TensorStoreWait,
};

struct BarrierId {
  enum Kind : uint8_t { Memory, Named, ClusterWide };

  Kind kind;
  unsigned rank;
  /// The offset of an mbarrier, or the number of a named barrier.
  uint32_t key;

  auto operator<=>(const BarrierId &) const = default;
};

/// In these events `rank` names the CTA whose memory it is, and `lanes` the
/// threads on whose behalf it happens: one lane, or all for an instruction that
/// the warp executes as a whole. An asynchronous operation ignores `lanes`.
class Observer {
public:
  virtual ~Observer() = default;

  virtual void started(Cluster &cluster) {}
  /// All threads have exited and all operations have completed.
  virtual void finished() {}
  /// Follows the other events of the instruction, which may be spread over
  /// several attempts if it blocks. The guard may have left no lane active.
  virtual void executed(const Step &step) {}
  virtual void exited(LaneMask lanes) {}

  virtual void sharedAccess(unsigned rank, SharedUse use, uint32_t offset,
                            uint32_t bytes, LaneMask lanes) {}
  virtual void tensorAccess(unsigned rank, TensorUse use, TensorRegion region) {
  }
  virtual void ordered(Ordering ordering) {}

  /// A warp issues its quarter of the wgmma that will get this ticket. For the
  /// last of the four warps, `issued` follows.
  virtual void issuedShare(const AsyncQueue &queue, uint64_t ticket) {}
  virtual void issued(const AsyncOperation &operation) {}
  /// Follows the accesses and arrivals that the operation made.
  virtual void completed(const AsyncOperation &operation) {}
  /// A wait_group has seen the first `count` operations of `queue` complete.
  virtual void awaited(const AsyncQueue &queue, uint64_t count,
                       LaneMask lanes) {}

  /// An mbarrier begins its life, in phase 0.
  virtual void initialized(BarrierId barrier) {}
  virtual void arrived(BarrierId barrier, uint64_t phase, LaneMask lanes) {}
  /// Announced bytes if positive, delivered ones if negative.
  virtual void countedBytes(BarrierId barrier, uint64_t phase, int64_t bytes,
                            LaneMask lanes) {}
  /// The current phase will take one more arrival.
  virtual void expectedArrival(BarrierId barrier, LaneMask lanes) {}
  virtual void phaseEnded(BarrierId barrier, uint64_t phase) {}
  /// A wait succeeds, having seen the first `endedPhases` phases end.
  virtual void passed(BarrierId barrier, uint64_t endedPhases, LaneMask lanes) {
  }
};

class Observers {
public:
  void add(Observer *observer) {
    if (observer)
      all.push_back(observer);
  }

  bool empty() const { return all.empty(); }

  /// As in `tell(&Observer::ordered, Ordering::ProxyFence)`.
  template <typename Event, typename... Arguments>
  void tell(Event event, Arguments &&...arguments) const {
    for (Observer *observer : all)
      (observer->*event)(arguments...);
  }

private:
  std::vector<Observer *> all;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_OBSERVER_H

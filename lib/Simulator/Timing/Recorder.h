//===- Recorder.h - Notes what a cluster does -----------------------------===//
//
// Nothing is kept of the order in which warps happened to run, only which
// signal each wait needed. So a kernel without races gives the same estimate
// under every seed.
//
//===----------------------------------------------------------------------===//

#ifndef FA4_SIMULATOR_TIMING_RECORDER_H
#define FA4_SIMULATOR_TIMING_RECORDER_H

#include "Machine/Kernel.h"
#include "Timing/Recording.h"

namespace fa4sim::timing {

/// Observes one cluster.
class Recorder final : public Observer {
public:
  void started(Cluster &cluster) override;
  void finished() override;
  void executed(const Step &step) override;
  void sharedAccess(unsigned rank, SharedUse use, uint32_t offset,
                    uint32_t bytes, LaneMask lanes) override;
  void issuedShare(const AsyncQueue &queue, uint64_t ticket) override;
  void issued(const AsyncOperation &operation) override;
  void awaited(const AsyncQueue &queue, uint64_t count,
               LaneMask lanes) override;
  void initialized(BarrierId barrier) override;
  void arrived(BarrierId barrier, uint64_t phase, LaneMask lanes) override;
  void countedBytes(BarrierId barrier, uint64_t phase, int64_t bytes,
                    LaneMask lanes) override;
  void passed(BarrierId barrier, uint64_t endedPhases, LaneMask lanes) override;

  Recording recording;

private:
  static constexpr unsigned banks = 32, bankBytes = 4;

  struct WarpState {
    /// The events of blocks that it has not finished, in the text's order.
    std::vector<Event> pending;
    std::vector<bool> hasExecuted;
  };
  struct QueueState {
    uint32_t number;
    /// By ticket.
    std::vector<uint32_t> jobs = {};
  };
  /// The words of one bank that the current instruction has touched.
  struct BankUse {
    uint32_t words = 0, latest = 0;
  };

  uint32_t pcOf(const Instruction *instruction) const;
  unsigned numberOf(const Step &step) const;
  /// Returns false if that only repeats the latest event, for another lane.
  bool note(Event::Kind kind, uint32_t subject);
  void endBlock(unsigned warp, uint32_t lastPc);
  uint32_t signalOf(BarrierId barrier, uint64_t phase);
  uint32_t jobOf(const AsyncQueue &queue, uint64_t ticket);

  Cluster *cluster = nullptr;
  std::vector<uint32_t> firstPcs;
  std::vector<WarpState> warps;
  std::map<BarrierId, std::vector<uint32_t>> phases;
  std::map<const AsyncQueue *, QueueState> queues;
  std::array<BankUse, banks> bankUses;
  uint32_t passes = 0;
};

} // namespace fa4sim::timing

#endif // FA4_SIMULATOR_TIMING_RECORDER_H

//===- UninitializedReads.h - Reads of memory that nothing has written ----===//
//
// Such a read is harmless if its value is masked or dropped, as the padding of
// a tile is. So instead of tracking values, the cluster is run again with other
// contents in just those places, to see whether its output changes.
//
//===----------------------------------------------------------------------===//

#ifndef FA4_SIMULATOR_CHECKS_UNINITIALIZEDREADS_H
#define FA4_SIMULATOR_CHECKS_UNINITIALIZEDREADS_H

#include "Machine/Cluster.h"
#include "Machine/Journal.h"

namespace fa4sim {

/// "tensor-memory column 8, lanes 0 to 15", naming the first of `columns`.
std::string describeCells(const Cluster &cluster, unsigned rank, unsigned group,
                          const TensorMemory::ColumnSet &columns);

class UninitializedReads {
public:
  /// The places that one instruction read, each keyed by a rank.
  struct Reader {
    Origin origin;
    /// By offset, with a bit for each of the 16 bytes from there.
    std::map<std::pair<unsigned, uint32_t>, uint16_t> shared = {};
    /// By group of lanes.
    std::map<std::pair<unsigned, unsigned>, TensorMemory::ColumnSet> tensor =
        {};
  };
  /// Runs the cluster once more, unchecked and in the same order.
  using Rerun = std::function<void(Observer &)>;

  void noteShared(const Origin &origin, unsigned rank, uint32_t offset,
                  uint16_t bytes) {
    readerAt(origin).shared[{rank, offset}] |= bytes;
  }
  void noteTensor(const Origin &origin, unsigned rank, unsigned group,
                  const TensorMemory::ColumnSet &columns) {
    readerAt(origin).tensor[{rank, group}] |= columns;
  }

  /// Reports a read that the `writes` of the finished `cluster` depend on.
  void check(Cluster &cluster, Journal &writes, const Rerun &rerun) const;

private:
  Reader &readerAt(const Origin &origin);

  /// In the order of their first such read.
  std::vector<Reader> readers;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_CHECKS_UNINITIALIZEDREADS_H

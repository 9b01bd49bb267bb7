//===- TensorMemory.h - Blackwell's tensor memory -------------------------===//

#ifndef FA4_SIMULATOR_MACHINE_TENSORMEMORY_H
#define FA4_SIMULATOR_MACHINE_TENSORMEMORY_H

#include "Support/Random.h"

#include <array>
#include <bitset>
#include <cstdint>
#include <optional>
#include <vector>

namespace fa4sim {

struct TensorAddress {
  explicit TensorAddress(uint32_t bits)
      : lane(bits >> 16), column(bits & 0xFFFF) {}
  unsigned lane, column;
};

/// The 128 x 512 cells of one CTA. A column is contiguous, which makes it look
/// like four registers and lets an MMA vectorize along M.
class TensorMemory {
public:
  static constexpr unsigned lanes = 128, columns = 512;
  using ColumnSet = std::bitset<columns>;

  static ColumnSet columnRange(unsigned first, unsigned count) {
    return ~ColumnSet() >> (columns - count) << first;
  }

  /// Returns the first column, or nothing while there is no room. The place is
  /// random, as another CTA on the SM may hold any part.
  std::optional<unsigned> allocate(unsigned count, Random &random);
  void deallocate(unsigned first, unsigned count);
  void relinquishPermit() { mayAllocate = false; }
  unsigned allocatedColumns() const { return allocated.count(); }

  /// The cells of `count` columns. Fails unless they are allocated.
  uint32_t *access(unsigned first, unsigned count);

private:
  std::vector<uint32_t> cells;
  ColumnSet allocated;
  /// The size of the allocation that starts at each column, or 0.
  std::array<uint16_t, columns> allocationSizes{};
  unsigned latestCount = columns;
  bool mayAllocate = true;
};

/// What one tcgen05.mma touches in tensor memory.
struct MmaFootprint {
  /// Fails if the two conflict and are not a pair that hardware keeps in order.
  void checkMayFollow(const MmaFootprint &unfinished) const;

  unsigned warp;
  /// With M = 64 it uses lanes 0 to 15, or 16 to 31, of each quarter.
  unsigned rows, firstLane;
  TensorMemory::ColumnSet a, d;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_TENSORMEMORY_H

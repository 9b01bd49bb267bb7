//===- TensorMemory.h - Blackwell's tensor memory -------------------------===//

#ifndef FA4_SIMULATOR_MACHINE_TENSORMEMORY_H
#define FA4_SIMULATOR_MACHINE_TENSORMEMORY_H

#include "Machine/Observer.h"
#include "Support/Random.h"

#include <array>
#include <bitset>
#include <cstdint>
#include <optional>
#include <vector>

namespace fa4sim {

constexpr uint8_t allLaneGroups = 0xFF;

/// The cell that holds one 16-bit value. The ISA leaves its upper half open.
inline uint32_t halfCell(uint32_t value) { return value | 0xFFFF0000; }

struct TensorAddress {
  explicit TensorAddress(uint32_t bits)
      : lane(bits >> 16), column(bits & 0xFFFF) {}

  TensorRegion region(uint8_t laneGroups, unsigned columns) const {
    return {laneGroups, static_cast<uint16_t>(column),
            static_cast<uint16_t>(columns)};
  }

  unsigned lane, column;
};

/// What a warp asks of a pair's tensor memory, while it waits for the peer's.
struct PairRequest {
  unsigned warp;
  bool isAllocation;
  /// The peer fills in `first` for an allocation.
  unsigned first, count;
  bool isAnswered = false;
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
  std::optional<unsigned> findRoom(unsigned count, Random &random) const;
  void allocate(unsigned first, unsigned count);
  void deallocate(unsigned first, unsigned count);
  void relinquishPermit() { mayAllocate = false; }
  unsigned allocatedColumns() const { return allocated.count(); }

  /// The cells of `count` columns. Fails unless they are allocated.
  uint32_t *access(unsigned first, unsigned count);
  uint32_t *access(const TensorRegion &region) {
    return access(region.firstColumn, region.columns);
  }

  std::optional<PairRequest> pairRequest;

private:
  void checkMayAllocate(unsigned count) const;

  std::vector<uint32_t> cells;
  ColumnSet allocated;
  /// The size of the allocation that starts at each column, or 0.
  std::array<uint16_t, columns> allocationSizes{};
  unsigned latestCount = columns;
  bool mayAllocate = true;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_TENSORMEMORY_H

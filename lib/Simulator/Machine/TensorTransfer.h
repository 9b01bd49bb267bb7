//===- TensorTransfer.h - Between registers and tensor memory -------------===//

#ifndef FA4_SIMULATOR_MACHINE_TENSORTRANSFER_H
#define FA4_SIMULATOR_MACHINE_TENSORTRANSFER_H

#include "Machine/TensorMemory.h"

namespace fa4sim {

/// Which cell each register of each thread has in a tcgen05.ld or st.
struct TensorTransfer {
  /// Lanes by bits: 32x32b, 16x64b, 16x128b, 16x256b and 16x32bx2.
  enum class Shape : uint8_t { Rows, By64, By128, By256, TwoHalves };

  unsigned lanes() const { return shape == Shape::Rows ? warpSize : 16; }
  /// One region, or the two of 16x32bx2.
  std::vector<TensorRegion> regions(TensorAddress address) const;

  // `origin` is the cell at the instruction's address.
  void load(const uint32_t *origin, unsigned index, Lanes &target) const;
  void store(uint32_t *origin, unsigned index, const Lanes &source) const;

  Shape shape;
  unsigned registers;
  /// Whether a register stands for the low halves of two neighbouring columns.
  bool isPacked;
  /// The columns from the first access of 16x32bx2 to the second.
  uint16_t secondHalf = 0;

private:
  size_t cellOf(unsigned thread, unsigned index) const;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_TENSORTRANSFER_H

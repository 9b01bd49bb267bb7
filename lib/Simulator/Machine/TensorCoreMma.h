//===- TensorCoreMma.h - Blackwell's MMA ----------------------------------===//

#ifndef FA4_SIMULATOR_MACHINE_TENSORCOREMMA_H
#define FA4_SIMULATOR_MACHINE_TENSORCOREMMA_H

#include "Machine/AsyncEngine.h"
#include "Machine/CtaGroup.h"
#include "Machine/InstructionDescriptor.h"
#include "Machine/TensorMemory.h"

#include <variant>

namespace fa4sim {

/// One tcgen05.mma, with the values that its operands had at issue.
///
/// Each quarter of a CTA's tensor memory has a multiplier of its own, which
/// writes its part of D there and reads A and the scales from there. The CTAs
/// of a pair have half of the rows each, and each supplies half of B to both.
struct TensorCoreMma {
  /// Fails if the operands do not suit the shape.
  void check() const;
  void countModes(ModeCounts &modes) const;
  Work work() const;
  void run(const CtaGroup &ctas) const;

  unsigned rowsPerCta() const { return shape.rows / variant.ctas; }
  /// A lone CTA spreads 64 rows over half of the lanes of each quarter.
  unsigned rowsPerQuarter() const { return shape.rows == 64 ? 16 : warpSize; }
  /// In a pair, 64 rows take two quarters and the other two have the second
  /// half of their columns.
  bool isFolded() const { return variant.ctas == 2 && shape.rows == 128; }
  unsigned columnsPerQuarter() const { return shape.columns >> isFolded(); }

  // What it uses of each CTA.
  SharedMatrix sharedA() const {
    return {std::get<MatrixDescriptor>(a), shape.a, rowsPerCta()};
  }
  SharedMatrix sharedB() const {
    return {b, shape.b, shape.columns / variant.ctas};
  }
  TensorRegion tensorA() const;
  TensorRegion accumulator() const;
  TensorRegion scalesOfA() const;
  TensorRegion scalesOfB() const;

  MmaVariant variant;
  InstructionDescriptor shape;
  TensorAddress d;
  std::variant<MatrixDescriptor, TensorAddress> a;
  MatrixDescriptor b;
  /// Whether D is added to the product, after division by 2^inputShift.
  bool accumulate;
  unsigned inputShift;
  TensorAddress aScales{0}, bScales{0};
  /// For each CTA and quarter, the lanes of D to leave alone.
  std::array<LaneMask, size_t{2} * warpsPerWarpgroup> disabledLanes{};
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_TENSORCOREMMA_H

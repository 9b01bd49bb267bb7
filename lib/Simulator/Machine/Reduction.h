//===- Reduction.h - The arithmetic of atomics and reducing copies --------===//

#ifndef FA4_SIMULATOR_MACHINE_REDUCTION_H
#define FA4_SIMULATOR_MACHINE_REDUCTION_H

#include "Ptx/Syntax.h"

namespace fa4sim {

struct Reduction {
  enum Operator : uint8_t { Add, Min, Max, And, Or, Xor, Inc, Dec, Exchange };

  /// Combines each element of `operands` into that of `target`. Floats take
  /// only Add, Min and Max.
  void apply(uint8_t *target, const uint8_t *operands, size_t bytes) const;

  Operator op;
  Type type;
  /// Whether f32 subnormals become zero.
  bool flushes = false;
};

/// Whether TMA can reduce into global memory in this way.
bool isBulkReduction(Reduction::Operator op, Type type);

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_REDUCTION_H

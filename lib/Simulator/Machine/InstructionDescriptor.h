//===- InstructionDescriptor.h - The shape and types of a tcgen05.mma -----===//

#ifndef FA4_SIMULATOR_MACHINE_INSTRUCTIONDESCRIPTOR_H
#define FA4_SIMULATOR_MACHINE_INSTRUCTIONDESCRIPTOR_H

#include "Machine/MatrixTile.h"

namespace fa4sim {

enum class MmaKind : uint8_t { F16, TF32, F8F6F4, MXF8F6F4, MXF4, MXF4NVF4 };

/// What the modifiers of a tcgen05.mma say.
struct MmaVariant {
  const char *kindName() const;
  bool isBlockScaled() const { return kind >= MmaKind::MXF8F6F4; }

  MmaKind kind;
  /// The size of the CTA group: 1 or 2.
  unsigned ctas;
  /// How many scales each row of A and column of B has.
  unsigned scaleCount = 0;
};

struct InstructionDescriptor {
  /// Fails if the bits are not valid for `variant`.
  InstructionDescriptor(uint32_t bits, const MmaVariant &variant);

  /// M and N of the whole CTA group.
  unsigned rows, columns;
  OperandFormat a, b;
  bool hasHalfAccumulator = false;
  /// Whether scales are UE8M0 rather than UE4M3.
  bool hasPowerOfTwoScales = false;
  /// The byte of each cell at which an operand's scales begin.
  unsigned aScaleId = 0, bScaleId = 0;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_INSTRUCTIONDESCRIPTOR_H

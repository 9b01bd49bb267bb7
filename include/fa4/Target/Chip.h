// The one description of what each supported chip can do.

#ifndef FA4_TARGET_CHIP_H
#define FA4_TARGET_CHIP_H

#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

namespace mlir::fa4 {

constexpr int kWarpThreads = 32;
constexpr int kWarpsPerGroup = 4;
constexpr int kWarpGroupThreads = kWarpThreads * kWarpsPerGroup;

struct Chip {
  /// As ptxas spells it: "sm_100a".
  StringRef name;
  /// Chips of one family share a schedule table.
  StringRef family;
  /// The NVPTX feature that selects the PTX version.
  StringRef ptxFeature;
  int64_t sharedBytes;
  int64_t registers;
  /// Zero where MMAs accumulate in registers.
  int64_t tensorMemoryColumns;
  /// Whether one instruction adds or multiplies two f32 values.
  bool hasPackedF32;
  /// Whether `cvt` converts to and from FP4.
  bool hasFp4Convert;
  /// Whether MMAs take FP4, and apply block scales.
  bool hasScaledMma;
  /// Whether an FP8 MMA can contract along the rows of its right operand.
  bool transposesFp8;
  /// Whether an FP8 MMA keeps all the bits of its f32 accumulator.
  bool sumsFp8InF32;
  /// Whether one MMA can span a pair of CTAs.
  bool hasPairedMma;
  /// Whether a load from tensor memory can also give its maximum.
  bool reducesOnLoad;

  bool hasTensorMemory() const { return tensorMemoryColumns > 0; }
};

constexpr StringLiteral kDefaultChip = "sm_100a";

ArrayRef<Chip> getChips();

/// Finds a chip by name, or reports the supported ones and returns null.
const Chip *lookupChip(StringRef name,
                       function_ref<InFlightDiagnostic()> emitError);

/// The chip named by the `#nvvm.target` of the `gpu.module` at or around `op`.
/// Reports an error and returns null if there is none.
const Chip *getChip(Operation *op);

} // namespace mlir::fa4

#endif // FA4_TARGET_CHIP_H

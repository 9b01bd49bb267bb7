//===- MatrixTile.h - Operands and arithmetic of the tensor cores ---------===//

#ifndef FA4_SIMULATOR_MACHINE_MATRIXTILE_H
#define FA4_SIMULATOR_MACHINE_MATRIXTILE_H

#include "Machine/Memory.h"
#include "Support/NumberFormats.h"

#include <cstddef>

namespace fa4sim {

/// One MMA instruction contracts over 32 bytes: 16 elements of 16 bits.
constexpr unsigned mmaDepth = 16;
constexpr unsigned maxMmaExtent = 256;

/// An operand widened to f32, indexed by K and then by M or N.
struct alignas(64) MatrixTile {
  /// The padding spreads the rows over the sets of the host's cache.
  static constexpr unsigned pitch = maxMmaExtent + 16;
  float values[mmaDepth][pitch];
};

struct OperandFormat {
  bool isBFloat = false;
  /// Whether M or N, rather than K, is contiguous in shared memory.
  bool isTransposed = false;
  bool isNegated = false;

  /// The value of the low 16 bits of `code`.
  float decode(uint32_t code) const {
    float value = isBFloat ? BFloat::decode(code) : Half::decode(code);
    return isNegated ? -value : value;
  }
};

/// Where an operand lies in shared memory.
struct MatrixDescriptor {
  /// These fail if the bits are not a valid descriptor.
  static MatrixDescriptor fromWgmma(uint64_t bits);
  static MatrixDescriptor fromTcgen05(uint64_t bits);

  uint32_t start, leadingOffset, strideOffset;
  /// The width of the swizzle in bytes; 16 for none.
  uint32_t rowBytes;
};

/// Reads an operand whose M or N is `extent`, a multiple of 8.
void loadTile(SharedMemory &shared, const MatrixDescriptor &descriptor,
              OperandFormat format, unsigned extent, MatrixTile &tile);

/// An f32 matrix in which each column is contiguous.
struct Accumulator {
  /// The bits of element (0, 0).
  uint32_t *cells;
  size_t columnPitch;
  /// Multiples of 16 and of 8.
  unsigned rows, columns;
};

/// d = A B, plus d if `accumulate`, where A starts at row `firstRow` of `a`.
void multiplyTiles(const MatrixTile &a, unsigned firstRow, const MatrixTile &b,
                   const Accumulator &d, bool accumulate);

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_MATRIXTILE_H

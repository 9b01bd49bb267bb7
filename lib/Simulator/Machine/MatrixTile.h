//===- MatrixTile.h - Operands and arithmetic of the tensor cores ---------===//

#ifndef FA4_SIMULATOR_MACHINE_MATRIXTILE_H
#define FA4_SIMULATOR_MACHINE_MATRIXTILE_H

#include "Machine/Counters.h"
#include "Machine/MatrixDescriptor.h"
#include "Machine/Memory.h"

#include <cstddef>

namespace fa4sim {

/// One MMA instruction contracts over 32 bytes, whatever the elements are.
constexpr unsigned mmaWords = 8;
constexpr unsigned maxMmaDepth = 64, maxMmaExtent = 256;

/// The part of a MatrixTile from some element onwards.
struct TileView {
  /// The padding spreads the rows over the sets of the host's cache.
  static constexpr size_t pitch = maxMmaExtent + 16;

  float *operator[](size_t k) const { return corner + k * pitch; }
  TileView from(size_t k, size_t index) const { return {(*this)[k] + index}; }

  float *corner;
};

/// An operand widened to f32, indexed by K and then by M or N.
struct alignas(64) MatrixTile {
  TileView view() { return {values}; }

  float values[maxMmaDepth * TileView::pitch];
};

struct OperandFormat {
  unsigned elementsPerWord() const { return 32 / containerBits(element); }
  /// K of one MMA instruction.
  unsigned depth() const { return mmaWords * elementsPerWord(); }
  const char *majorName() const {
    return isTransposed ? "MN-major" : "K-major";
  }

  Element element = Element::F16;
  /// Whether M or N, rather than K, is contiguous in shared memory.
  bool isTransposed = false;
  bool isNegated = false;
};

/// Decodes an operand's word number `word` along K. `containers` has that word
/// for each index of M or N.
void unpackWords(OperandFormat format, unsigned word,
                 std::span<const uint32_t> containers, TileView tile);

/// An operand in shared memory.
struct SharedMatrix {
  /// Fails if the elements cannot have this layout.
  void checkLayout() const;
  /// `operand` is a string literal.
  void countMode(ModeCounts &modes, const char *operand) const;
  uint32_t bytes() const { return extent * mmaWords * 4; }
  void load(SharedMemory &shared, TileView tile) const;

  MatrixDescriptor layout;
  OperandFormat format;
  /// M or N, a multiple of 8.
  unsigned extent;
};

/// An f32 matrix in which each column is contiguous.
struct Accumulator {
  uint32_t *column(size_t index) const { return cells + index * columnPitch; }

  /// The bits of element (0, 0).
  uint32_t *cells;
  size_t columnPitch;
  /// Multiples of 16 and of 8.
  unsigned rows, columns;
};

/// d = A B over `depth` values of K, plus d if `accumulate`.
void multiplyTiles(TileView a, TileView b, unsigned depth, const Accumulator &d,
                   bool accumulate);

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_MATRIXTILE_H

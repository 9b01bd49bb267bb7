//===- MatrixDescriptor.h - Where a matrix lies in shared memory ----------===//

#ifndef FA4_SIMULATOR_MACHINE_MATRIXDESCRIPTOR_H
#define FA4_SIMULATOR_MACHINE_MATRIXDESCRIPTOR_H

#include "Support/MatrixElements.h"

#include <bit>

namespace fa4sim {

/// A matrix is stored as lines of chunks. A K-major line has one index of M or
/// N and runs along K; an MN-major line is the other way round.
struct MatrixDescriptor {
  /// These fail if the bits are not a valid descriptor.
  static MatrixDescriptor fromWgmma(uint64_t bits);
  static MatrixDescriptor fromTcgen05(uint64_t bits);

  bool operator==(const MatrixDescriptor &) const = default;
  bool isSwizzled() const { return rowBytes != chunkBytes; }
  const char *swizzleName() const;

  uint32_t kMajorAddress(unsigned line, unsigned chunk) const {
    return addressOf(line / 8 * strideOffset + line % 8 * rowBytes +
                     chunk * (isSwizzled() ? chunkBytes : leadingOffset));
  }

  uint32_t mnMajorAddress(unsigned line, unsigned chunk) const {
    if (!isSwizzled())
      return addressOf(chunk * strideOffset + line / 8 * leadingOffset +
                       line % 8 * chunkBytes);
    unsigned byte = chunk * chunkBytes, linesLog2 = hasWideUnits ? 2 : 3;
    return addressOf((byte >> std::countr_zero(rowBytes)) * leadingOffset +
                     (byte & (rowBytes - 1)) +
                     (line >> linesLog2) * strideOffset +
                     (line & ((1U << linesLog2) - 1)) * rowBytes);
  }

  uint32_t start = 0, leadingOffset = 0, strideOffset = 0;
  /// The width of the swizzle in bytes; 16 for none.
  uint32_t rowBytes = chunkBytes;
  /// The swizzle's pattern starts at this multiple of 128 bytes.
  uint32_t baseOffset = 0;
  /// Whether the swizzle moves 32 bytes at a time.
  bool hasWideUnits = false;

private:
  uint32_t addressOf(uint32_t offset) const {
    uint32_t address = start + offset, row = (address >> 7) - baseOffset;
    return address ^ (row << (4 + hasWideUnits) & (rowBytes - 1));
  }
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_MATRIXDESCRIPTOR_H

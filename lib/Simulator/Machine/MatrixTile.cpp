//===- MatrixTile.cpp - Operands and arithmetic of the tensor cores -------===//

#include "Machine/MatrixTile.h"

#include "Support/HostCpu.h"

#include <cstring>

namespace fa4sim {
namespace {

/// Decodes the fields that both families of descriptor share.
MatrixDescriptor decodeDescriptor(uint64_t bits, uint64_t otherFields,
                                  unsigned swizzleMode) {
  constexpr uint64_t addressFields = 0x3FFF'3FFF'3FFF;
  constexpr uint64_t baseOffsetField = uint64_t{7} << 49;
  if (uint64_t stray = bits & ~(addressFields | baseOffsetField | otherFields))
    fail(Status::IllegalInstruction, "the matrix descriptor ", hex(bits),
         " sets the reserved bits ", hex(stray));
  if (bits & baseOffsetField)
    fail(Status::NotSupported, "the matrix descriptor ", hex(bits),
         " has a base offset, which is not simulated");
  auto field = [bits](unsigned position) {
    return static_cast<uint32_t>(bits >> position & 0x3FFF) << 4;
  };
  constexpr uint32_t rowBytes[] = {16, 128, 64, 32};
  return {field(0), field(16), field(32), rowBytes[swizzleMode]};
}

/// Elements come in chunks of 16 bytes, which a swizzle never splits.
constexpr unsigned chunkElements = 8;

/// The offset of elements (row, 8 * chunk...) when K is contiguous.
uint32_t kMajorOffset(const MatrixDescriptor &layout, unsigned row,
                      unsigned chunk) {
  return row / 8 * layout.strideOffset + row % 8 * layout.rowBytes +
         chunk * (layout.rowBytes == 16 ? layout.leadingOffset : 16);
}

/// The offset of elements (8 * chunk..., k) when M or N is contiguous.
uint32_t mnMajorOffset(const MatrixDescriptor &layout, unsigned chunk,
                       unsigned k) {
  if (layout.rowBytes == 16)
    return chunk * layout.strideOffset + k / 8 * layout.leadingOffset +
           k % 8 * 16;
  unsigned byte = chunk * 16;
  return (byte >> std::countr_zero(layout.rowBytes)) * layout.leadingOffset +
         (byte & (layout.rowBytes - 1)) + k / 8 * layout.strideOffset +
         k % 8 * layout.rowBytes;
}

template <typename Format>
[[gnu::always_inline]] inline void
loadTileAs(SharedMemory &shared, const MatrixDescriptor &layout,
           OperandFormat format, unsigned extent, MatrixTile &tile) {
  auto read = [&](uint32_t offset, uint16_t *chunk) {
    uint32_t address = swizzle(layout.start + offset, layout.rowBytes);
    std::memcpy(chunk, shared.access(address, 16), 16);
  };
  uint32_t sign = format.isNegated ? Format::signBit : 0;
  for (unsigned first = 0; first < extent; first += chunkElements) {
    uint16_t block[mmaDepth][chunkElements];
    if (format.isTransposed) {
      for (unsigned k = 0; k < mmaDepth; ++k)
        read(mnMajorOffset(layout, first / chunkElements, k), block[k]);
    } else {
      for (unsigned row = 0; row < chunkElements; ++row) {
        uint16_t line[mmaDepth];
        read(kMajorOffset(layout, first + row, 0), line);
        read(kMajorOffset(layout, first + row, 1), line + chunkElements);
        for (unsigned k = 0; k < mmaDepth; ++k)
          block[k][row] = line[k];
      }
    }
    for (unsigned k = 0; k < mmaDepth; ++k)
#pragma GCC unroll 1
      for (unsigned row = 0; row < chunkElements; ++row)
        tile.values[k][first + row] = Format::decode(block[k][row] ^ sign);
  }
}

template <typename Format, typename... Arguments>
FA4SIM_AVX2 void loadTileAvx2(Arguments &...arguments) {
  loadTileAs<Format>(arguments...);
}

template <typename Format, typename... Arguments>
void loadTileOnHost(Arguments &...arguments) {
  if (hostHasAvx2())
    loadTileAvx2<Format>(arguments...);
  else
    loadTileAs<Format>(arguments...);
}

/// Multiplies in blocks of `Width` rows and 8 columns, held in host registers.
/// Products of 16-bit values are exact, so fusing changes no result in range.
template <unsigned Width>
[[gnu::always_inline]] inline void
multiplyBlocks(const MatrixTile &a, unsigned firstRow, const MatrixTile &b,
               const Accumulator &d, bool accumulate) {
#ifdef __clang__
#pragma clang fp contract(fast)
#endif
  using Vector [[gnu::vector_size(Width * sizeof(float))]] = float;
  constexpr unsigned blockColumns = 8;
  for (unsigned column = 0; column < d.columns; column += blockColumns) {
    for (unsigned row = 0; row < d.rows; row += Width) {
      uint32_t *cells = d.cells + column * d.columnPitch + row;
      Vector sums[blockColumns] = {};
      if (accumulate)
#pragma GCC unroll 8
        for (unsigned j = 0; j < blockColumns; ++j)
          std::memcpy(&sums[j], cells + j * d.columnPitch, sizeof(Vector));
      for (unsigned k = 0; k < mmaDepth; ++k) {
        Vector left;
        std::memcpy(&left, &a.values[k][firstRow + row], sizeof(Vector));
#pragma GCC unroll 8
        for (size_t j = 0; j < blockColumns; ++j)
          sums[j] += left * b.values[k][column + j];
      }
#pragma GCC unroll 8
      for (unsigned j = 0; j < blockColumns; ++j)
        std::memcpy(cells + j * d.columnPitch, &sums[j], sizeof(Vector));
    }
  }
}

template <typename... Arguments>
FA4SIM_AVX512 void multiplyAvx512(const Arguments &...arguments) {
  multiplyBlocks<16>(arguments...);
}

template <typename... Arguments>
FA4SIM_AVX2 void multiplyAvx2(const Arguments &...arguments) {
  multiplyBlocks<8>(arguments...);
}

} // namespace

MatrixDescriptor MatrixDescriptor::fromWgmma(uint64_t bits) {
  return decodeDescriptor(bits, uint64_t{3} << 62, bits >> 62);
}

MatrixDescriptor MatrixDescriptor::fromTcgen05(uint64_t bits) {
  if ((bits >> 46 & 7) != 1)
    fail(Status::IllegalInstruction, "bits 46 to 48 of the matrix descriptor ",
         hex(bits), " must hold 1");
  if (bits >> 61 & 1)
    fail(Status::NotSupported, "the matrix descriptor ", hex(bits),
         " has swizzle mode ", bits >> 61, "; 0, 2, 4 and 6 are simulated");
  return decodeDescriptor(bits, uint64_t{3} << 62 | uint64_t{1} << 46,
                          bits >> 62);
}

void loadTile(SharedMemory &shared, const MatrixDescriptor &descriptor,
              OperandFormat format, unsigned extent, MatrixTile &tile) {
  if (format.isBFloat)
    loadTileOnHost<BFloat>(shared, descriptor, format, extent, tile);
  else
    loadTileOnHost<Half>(shared, descriptor, format, extent, tile);
}

void multiplyTiles(const MatrixTile &a, unsigned firstRow, const MatrixTile &b,
                   const Accumulator &d, bool accumulate) {
  if (hostHasAvx512())
    multiplyAvx512(a, firstRow, b, d, accumulate);
  else if (hostHasAvx2())
    multiplyAvx2(a, firstRow, b, d, accumulate);
  else
    multiplyBlocks<4>(a, firstRow, b, d, accumulate);
}

} // namespace fa4sim

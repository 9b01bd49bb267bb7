//===- MatrixFragments.cpp - Matrices in the registers of a warp ----------===//

#include "Machine/MatrixFragments.h"

#include "Support/NumberFormats.h"

namespace fa4sim {

/// Each lane's element number `index` of `matrix`.
static Lanes gather(const uint32_t *matrix, size_t index) {
  const uint32_t *corner = matrix +
                           (8 * (index / 4) + index % 2) * fragmentRows +
                           8 * (index / 2 % 2);
  Lanes elements;
#pragma GCC unroll 32
  for (size_t lane = 0; lane < warpSize; ++lane)
    elements.bits[lane] = corner[2 * (lane % 4) * fragmentRows + lane / 4];
  return elements;
}

void unpackFragment(OperandFormat format, std::span<const Lanes> registers,
                    unsigned extent, TileView tile) {
  size_t registersPerWord = extent / 8;
  for (unsigned word = 0; word < 4 * registers.size() / registersPerWord;
       ++word) {
    const Lanes *source = &registers[word / 4 * registersPerWord];
    uint32_t containers[fragmentRows];
    for (unsigned row = 0; row < extent; ++row)
      containers[row] = source[row / 8].bits[4 * (row % 8) + word % 4];
    unpackWords(format, word, {containers, extent}, tile);
  }
}

Lanes AccumulatorFragment::sum(const uint32_t *product, size_t index,
                               const Lanes *c) const {
  if (!isHalf) {
    Lanes d = gather(product, index);
    if (c)
      for (unsigned lane = 0; lane < warpSize; ++lane)
        writeLane(&d, lane,
                  readLane<float>(&d, lane) + readLane<float>(c, lane));
    return d;
  }
  Lanes d{};
  for (unsigned half = 0; half < 2; ++half) {
    Lanes terms = gather(product, 2 * index + half);
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      float old = c ? Half::decode(c->bits[lane] >> (16 * half)) : 0;
      d.bits[lane] |= Half::encode(readLane<float>(&terms, lane) + old)
                      << (16 * half);
    }
  }
  return d;
}

} // namespace fa4sim

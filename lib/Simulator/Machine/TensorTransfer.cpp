//===- TensorTransfer.cpp - Between registers and tensor memory -----------===//

#include "Machine/TensorTransfer.h"

#include <algorithm>

namespace fa4sim {

constexpr size_t nextColumn = TensorMemory::lanes;

size_t TensorTransfer::cellOf(unsigned thread, unsigned index) const {
  auto at = [this](unsigned lane, unsigned column) {
    return lane + (column << isPacked) * nextColumn;
  };
  switch (shape) {
  case Shape::Rows:
    return at(thread, index);
  case Shape::By64:
    return at(thread / 4 + thread % 2 * 8, 2 * index + thread / 2 % 2);
  case Shape::By128:
    return at(thread / 4 + index % 2 * 8, index / 2 * 4 + thread % 4);
  case Shape::By256:
    return at(thread / 4 + index / 2 % 2 * 8,
              index / 4 * 8 + thread % 4 * 2 + index % 2);
  case Shape::TwoHalves:
    break;
  }
  return at(thread % 16, index) + thread / 16 * nextColumn * secondHalf;
}

std::vector<TensorRegion> TensorTransfer::regions(TensorAddress address) const {
  uint8_t groups = (shape == Shape::Rows ? 3 : 1) << address.lane / 16;
  unsigned columns = registers << isPacked;
  if (shape != Shape::TwoHalves)
    return {address.region(groups, columns * warpSize / lanes())};
  TensorRegion first = address.region(groups, columns), second = first;
  second.firstColumn += secondHalf;
  return {first, second};
}

void TensorTransfer::load(const uint32_t *origin, unsigned index,
                          Lanes &target) const {
  if (shape == Shape::Rows && !isPacked) {
    std::copy_n(origin + index * nextColumn, warpSize, target.bits);
    return;
  }
  for (unsigned thread = 0; thread < warpSize; ++thread) {
    const uint32_t *cell = origin + cellOf(thread, index);
    target.bits[thread] =
        isPacked ? cell[nextColumn] << 16 | (*cell & 0xFFFF) : *cell;
  }
}

void TensorTransfer::store(uint32_t *origin, unsigned index,
                           const Lanes &source) const {
  if (shape == Shape::Rows && !isPacked) {
    std::ranges::copy(source.bits, origin + index * nextColumn);
    return;
  }
  for (unsigned thread = 0; thread < warpSize; ++thread) {
    uint32_t *cell = origin + cellOf(thread, index), word = source.bits[thread];
    *cell = isPacked ? halfCell(word) : word;
    if (isPacked)
      cell[nextColumn] = halfCell(word >> 16);
  }
}

} // namespace fa4sim

//===- TensorMemory.cpp - Blackwell's tensor memory -----------------------===//

#include "Machine/TensorMemory.h"

#include "Machine/Memory.h"

#include <bit>
#include <cstring>

namespace fa4sim {

static void checkColumnCount(unsigned count) {
  if (count < 32 || count > TensorMemory::columns ||
      !std::has_single_bit(count))
    fail(Status::IllegalInstruction,
         "the column count must be a power of two from 32 to 512, got ", count);
}

void TensorMemory::checkMayAllocate(unsigned count) const {
  checkColumnCount(count);
  if (!mayAllocate)
    fail(Status::IllegalInstruction,
         "the CTA has relinquished its permit to allocate");
  if (count > latestCount)
    fail(Status::IllegalInstruction, "an allocation of ", count,
         " columns may not follow one of ", latestCount);
}

std::optional<unsigned> TensorMemory::findRoom(unsigned count,
                                               Random &random) const {
  checkMayAllocate(count);
  unsigned start = random.below(columns / count) * count;
  for (unsigned offset = 0; offset < columns; offset += count) {
    unsigned first = (start + offset) % columns;
    if ((allocated & columnRange(first, count)).none())
      return first;
  }
  return std::nullopt;
}

void TensorMemory::allocate(unsigned first, unsigned count) {
  checkMayAllocate(count);
  allocated |= columnRange(first, count);
  allocationSizes[first] = count;
  latestCount = count;
  cells.resize(size_t{lanes} * columns);
  std::memset(access(first, count), poisonByte,
              sizeof(uint32_t) * lanes * count);
}

void TensorMemory::deallocate(unsigned first, unsigned count) {
  checkColumnCount(count);
  if (first >= columns || allocationSizes[first] != count)
    fail(Status::IllegalAddress, "no allocation of ", count,
         " columns starts at the tensor-memory address ", hex(first));
  allocationSizes[first] = 0;
  allocated &= ~columnRange(first, count);
}

uint32_t *TensorMemory::access(unsigned first, unsigned count) {
  if (uint64_t{first} + count > columns ||
      (columnRange(first, count) & ~allocated).any())
    fail(Status::IllegalAddress, "tensor-memory columns ", first, " to ",
         first + count - 1, " are not all allocated");
  return &cells[size_t{first} * lanes];
}

} // namespace fa4sim

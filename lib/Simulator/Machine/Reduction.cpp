//===- Reduction.cpp - The arithmetic of atomics and reducing copies ------===//

#include "Machine/Reduction.h"

#include "Support/NumberFormats.h"

#include <cstring>

namespace fa4sim {
namespace {

uint64_t combineIntegers(Reduction::Operator op, Type type, uint64_t old,
                         uint64_t operand) {
  // Flipping the sign bit orders signed values as unsigned ones.
  uint64_t flip = uint64_t{type.kind == Type::Signed} << (type.bits - 1);
  bool isLess = (old ^ flip) < (operand ^ flip);
  switch (op) {
  case Reduction::Add:
    return old + operand;
  case Reduction::Min:
    return isLess ? old : operand;
  case Reduction::Max:
    return isLess ? operand : old;
  case Reduction::And:
    return old & operand;
  case Reduction::Or:
    return old | operand;
  case Reduction::Xor:
    return old ^ operand;
  case Reduction::Inc:
    return isLess ? old + 1 : 0;
  case Reduction::Dec:
    return old == 0 || old > operand ? operand : old - 1;
  default:
    return operand;
  }
}

template <typename T>
T combineFloats(Reduction::Operator op, T old, T operand) {
  return op == Reduction::Add
             ? old + operand
             : extremum(old, operand, op == Reduction::Max, false);
}

template <typename Format>
uint64_t combineHalves(Reduction::Operator op, uint64_t old, uint64_t operand) {
  return Format::encode(
      combineFloats(op, Format::decode(old), Format::decode(operand)));
}

uint64_t combine(const Reduction &reduction, uint64_t old, uint64_t operand) {
  auto [op, type, flushes] = reduction;
  if (type.isInteger())
    return combineIntegers(op, type, old, operand);
  if (type.kind == Type::Half)
    return combineHalves<Half>(op, old, operand);
  if (type.kind == Type::BFloat)
    return combineHalves<BFloat>(op, old, operand);
  if (type.bits == 64)
    return std::bit_cast<uint64_t>(combineFloats(
        op, std::bit_cast<double>(old), std::bit_cast<double>(operand)));
  auto flush = [&](float x) {
    return reduction.flushes ? flushSubnormal(x) : x;
  };
  return bitsOf(flush(combineFloats(op, flush(floatFromBits(old)),
                                    flush(floatFromBits(operand)))));
}

} // namespace

void Reduction::apply(uint8_t *target, const uint8_t *operands,
                      size_t bytes) const {
  size_t width = type.bits / (type.isPair ? 16 : 8);
  for (size_t offset = 0; offset < bytes; offset += width) {
    uint64_t old = 0, operand = 0;
    std::memcpy(&old, target + offset, width);
    std::memcpy(&operand, operands + offset, width);
    uint64_t result = combine(*this, old, operand);
    std::memcpy(target + offset, &result, width);
  }
}

bool isBulkReduction(Reduction::Operator op, Type type) {
  bool isWord = type.isInteger() && type.bits >= 32;
  bool isHalf = type.isHalfPrecision() && !type.isPair;
  switch (op) {
  case Reduction::Add:
    return isHalf || (type.kind == Type::Float && !type.isPair) ||
           (isWord && (type.kind != Type::Signed || type.bits == 32));
  case Reduction::Min:
  case Reduction::Max:
    return isWord || isHalf;
  case Reduction::Inc:
  case Reduction::Dec:
    return type.kind == Type::Unsigned && type.bits == 32;
  default:
    return isWord;
  }
}

} // namespace fa4sim

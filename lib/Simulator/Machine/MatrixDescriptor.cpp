//===- MatrixDescriptor.cpp - Where a matrix lies in shared memory --------===//

#include "Machine/MatrixDescriptor.h"

#include "Support/Failure.h"

namespace fa4sim {
namespace {

/// Decodes the fields that both families of descriptor share.
MatrixDescriptor decodeCommonFields(uint64_t bits, uint64_t otherFields,
                                    unsigned swizzleMode) {
  constexpr uint64_t addressFields = 0x3FFF'3FFF'3FFF;
  constexpr uint64_t baseOffsetField = uint64_t{7} << 49;
  if (uint64_t stray = bits & ~(addressFields | baseOffsetField | otherFields))
    fail(Status::IllegalInstruction, "the matrix descriptor ", hex(bits),
         " sets the reserved bits ", hex(stray));
  auto field = [bits](unsigned position) {
    return static_cast<uint32_t>(bits >> position & 0x3FFF) << 4;
  };
  constexpr uint32_t rowBytes[] = {16, 128, 64, 32};
  // Triton sets a base offset even where there is no swizzle for it to move.
  uint32_t baseOffset = swizzleMode ? bits >> 49 & 7 : 0;
  return {field(0), field(16), field(32), rowBytes[swizzleMode], baseOffset};
}

} // namespace

MatrixDescriptor MatrixDescriptor::fromWgmma(uint64_t bits) {
  return decodeCommonFields(bits, uint64_t{3} << 62, bits >> 62);
}

MatrixDescriptor MatrixDescriptor::fromTcgen05(uint64_t bits) {
  if ((bits >> 46 & 7) != 1)
    fail(Status::IllegalInstruction, "bits 46 to 48 of the matrix descriptor ",
         hex(bits), " must hold 1");
  if (bits >> 52 & 1)
    fail(Status::NotSupported, "the matrix descriptor ", hex(bits),
         " has an absolute leading address, which only sm_103a has and which "
         "is not simulated");
  unsigned mode = bits >> 61;
  if (mode % 2 && mode != 1)
    fail(Status::IllegalInstruction, "the matrix descriptor ", hex(bits),
         " has swizzle mode ", mode, ", expected 0, 1, 2, 4 or 6");
  MatrixDescriptor descriptor = decodeCommonFields(
      bits, uint64_t{7} << 61 | uint64_t{1} << 46, mode == 1 ? 1 : mode / 2);
  descriptor.hasWideUnits = mode == 1;
  return descriptor;
}

const char *MatrixDescriptor::swizzleName() const {
  constexpr const char *names[] = {"none", "32", "64", "128"};
  return hasWideUnits ? "128 in units of 32"
                      : names[std::countr_zero(rowBytes / chunkBytes)];
}

} // namespace fa4sim

//===- InstructionDescriptor.cpp - The shape and types of a tcgen05.mma ---===//

#include "Machine/InstructionDescriptor.h"

namespace fa4sim {
namespace {

struct Fields {
  unsigned get(unsigned position, unsigned width = 1) const {
    return bits >> position & ((1U << width) - 1);
  }

  template <typename... Pieces>
  void check(bool isValid, const Pieces &...rule) const {
    if (!isValid)
      fail(Status::IllegalInstruction, "the instruction descriptor ", hex(bits),
           " is invalid for kind::", variant.kindName(), ": ", rule...);
  }

  uint32_t bits;
  MmaVariant variant;
};

Element decodeElement(const Fields &fields, unsigned code) {
  switch (fields.variant.kind) {
  case MmaKind::F16:
    fields.check(code <= 1, "a type must be 0 (f16) or 1 (bf16), got ", code);
    return code ? Element::BF16 : Element::F16;
  case MmaKind::TF32:
    fields.check(code == 2, "a type must be 2 (tf32), got ", code);
    return Element::TF32;
  case MmaKind::MXF4:
  case MmaKind::MXF4NVF4:
    fields.check(code == 1, "a type must be 1 (e2m1), got ", code);
    return Element::PackedE2M1;
  case MmaKind::F8F6F4:
  case MmaKind::MXF8F6F4:
    break;
  }
  fields.check(code != 2 && code <= 5, "a type must be 0, 1, 3, 4 or 5, got ",
               code);
  constexpr Element elements[] = {Element::E4M3, Element::E5M2, Element::E2M3,
                                  Element::E3M2, Element::E2M1};
  return elements[code < 2 ? code : code - 1];
}

void checkReservedBits(const Fields &fields) {
  bool isPacked = fields.variant.kind >= MmaKind::MXF4;
  if (isPacked && fields.get(31))
    fail(Status::NotSupported, "the instruction descriptor ", hex(fields.bits),
         " asks for K = 96, which only sm_103a has and which is not simulated");
  // Sparsity, saturation, the fields of .ws and those of later chips.
  uint32_t reserved = fields.variant.isBlockScaled() ? 0x8700004F : 0xE080004F;
  if (uint32_t stray = fields.bits & reserved)
    fields.check(false, "the bits ", hex(stray), " must be clear");
}

void checkShape(const Fields &fields, const InstructionDescriptor &mma) {
  unsigned ctas = fields.variant.ctas;
  fields.check(mma.rows == 64 * ctas || mma.rows == 128 * ctas, "M must be ",
               64 * ctas, " or ", 128 * ctas, ", got ", mma.rows);
  fields.check(mma.rows != 64 || !fields.variant.isBlockScaled(),
               "M must be 128 with block scales");
  bool hasTransposedBytes =
      mma.b.isTransposed && containerBits(mma.b.element) == 8;
  unsigned step = (hasTransposedBytes ? 16 : 8) * ctas;
  fields.check(
      mma.columns && mma.columns % step == 0 && mma.columns <= maxMmaExtent,
      "N must be a multiple of ", step, " up to 256, got ", mma.columns);
  fields.check(mma.a.element != Element::PackedE2M1 ||
                   (!mma.a.isTransposed && !mma.b.isTransposed),
               "A and B must be K-major");
}

void decodeAccumulator(const Fields &fields, InstructionDescriptor &mma) {
  fields.check(fields.get(4, 2) <= 1, "D must be 0 (f16) or 1 (f32)");
  mma.hasHalfAccumulator = !fields.get(4, 2);
  if (fields.variant.kind == MmaKind::F8F6F4)
    return;
  fields.check(mma.a.element == mma.b.element,
               "A and B must both be f16 or both be bf16");
  fields.check(!mma.hasHalfAccumulator || mma.a.element == Element::F16,
               nameOf(mma.a.element), " needs an f32 accumulator");
}

void decodeScales(const Fields &fields, InstructionDescriptor &mma) {
  unsigned count = fields.variant.scaleCount;
  mma.hasPowerOfTwoScales = fields.get(23);
  fields.check(mma.hasPowerOfTwoScales || count == 4,
               "blocks of 32 need ue8m0 scales (bit 23)");
  mma.aScaleId = fields.get(29, 2);
  mma.bScaleId = fields.get(4, 2);
  for (unsigned id : {mma.aScaleId, mma.bScaleId})
    fields.check(id % count == 0, "a scale id must be a multiple of ", count,
                 ", got ", id);
}

} // namespace

const char *MmaVariant::kindName() const {
  constexpr const char *names[] = {"f16",      "tf32", "f8f6f4",
                                   "mxf8f6f4", "mxf4", "mxf4nvf4"};
  return names[static_cast<size_t>(kind)];
}

InstructionDescriptor::InstructionDescriptor(uint32_t bits,
                                             const MmaVariant &variant) {
  Fields fields{bits, variant};
  checkReservedBits(fields);
  rows = fields.get(24, 5) << 4;
  columns = fields.get(17, 6) << 3;
  a = {decodeElement(fields, fields.get(7, 3)), fields.get(15) == 1,
       fields.get(13) == 1};
  b = {decodeElement(fields, fields.get(10, 3)), fields.get(16) == 1,
       fields.get(14) == 1};
  checkShape(fields, *this);
  if (variant.isBlockScaled())
    decodeScales(fields, *this);
  else
    decodeAccumulator(fields, *this);
}

} // namespace fa4sim

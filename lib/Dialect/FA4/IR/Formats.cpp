#include "fa4/Dialect/FA4/IR/Formats.h"

using namespace mlir;
using namespace mlir::fa4;

static constexpr FormatInfo kFormats[] = {
    {QuantFormat::NVFP4, "nvfp4", 4, 16, 6, 6 * 448},
    {QuantFormat::MXFP4, "mxfp4", 4, 32, 6, 0},
    {QuantFormat::MXFP8, "mxfp8", 8, 32, 448, 0},
    {QuantFormat::FP8, "fp8", 8, 0, 448, 448},
    {QuantFormat::FP8E5M2, "fp8_e5m2", 8, 0, 57344, 57344},
    {QuantFormat::FP8Block, "fp8_block", 8, 128, 448, 0},
};

Type FormatInfo::getCodeType(MLIRContext *context) const {
  if (codeBits == 4)
    return Float4E2M1FNType::get(context);
  if (format == QuantFormat::FP8E5M2)
    return Float8E5M2Type::get(context);
  return Float8E4M3FNType::get(context);
}

Type FormatInfo::getScaleType(MLIRContext *context) const {
  if (block == 0)
    return nullptr;
  if (hasF32Scales())
    return Float32Type::get(context);
  if (format == QuantFormat::NVFP4)
    return Float8E4M3FNType::get(context);
  return Float8E8M0FNUType::get(context);
}

const FormatInfo &fa4::getInfo(QuantFormat format) {
  return kFormats[static_cast<size_t>(format)];
}

const FormatInfo *fa4::lookupFormat(Type code, Type scale) {
  MLIRContext *context = code.getContext();
  if (code.isSignlessInteger(8))
    code = Float4E2M1FNType::get(context);
  for (const FormatInfo &info : kFormats)
    if (info.getCodeType(context) == code &&
        info.getScaleType(context) == scale)
      return &info;
  return nullptr;
}

ArrayRef<unsigned> fa4::getScaledAxes(Value globalScale, Value values) {
  static constexpr unsigned kBatchHeadsTokens[] = {0, 2, 1}, kPacked[] = {1, 0};
  ArrayRef<unsigned> all = kBatchHeadsTokens;
  int64_t rank = cast<ShapedType>(globalScale.getType()).getRank();
  switch (cast<ShapedType>(values.getType()).getRank()) {
  case 3:
    return rank == 2 ? kPacked : ArrayRef<unsigned>();
  case 4:
    return rank == 3 ? all : all.drop_back().take_back(rank > 3 ? 0 : rank);
  default:
    return {};
  }
}

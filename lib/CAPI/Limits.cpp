// Tells callers the compiler's limits, so that they need no copies of them.

#include "fa4-c/Compiler.h"

#include "fa4/Dialect/FA4/Analysis/Ranges.h"
#include "fa4/Dialect/Work/IR/Work.h"
#include "fa4/Sizes/SequenceOperands.h"
#include "fa4/Target/Chip.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::fa4;
namespace json = llvm::json;

static json::Array describeFormats() {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  auto spell = [](Type type) {
    return type ? llvm::formatv("{0}", type).str() : "";
  };
  json::Array formats;
  for (unsigned index = 0; index <= getMaxEnumValForQuantFormat(); ++index) {
    const FormatInfo &info = getInfo(static_cast<QuantFormat>(index));
    formats.push_back(
        json::Object{{"name", info.name},
                     {"codes_per_byte", 8 / info.codeBits},
                     {"block", info.block},
                     {"range", info.range},
                     {"code_element", spell(info.getCodeType(&context))},
                     {"scale_element", spell(info.getScaleType(&context))}});
  }
  return formats;
}

static std::string describeLimits() {
  auto getName = [](const Chip &chip) { return chip.name; };
  json::Value limits =
      json::Object{{"chips", json::Array(llvm::map_range(getChips(), getName))},
                   {"formats", describeFormats()},
                   {"dim_multiple", kHeadDimMultiple},
                   {"max_narrow_dim", kMaxNarrowDim},
                   {"max_value_dim", kMaxValueDim},
                   {"max_widened_bytes", work::kMaxWidenedBytes},
                   {"max_invariant_parts", work::kMaxChunks},
                   {"max_key_tail", kMaxTailDim},
                   {"quantized_dim_multiple", kQuantizedDimMultiple},
                   {"interleaved_tokens", kInterleavedTokens},
                   {"max_tokens", kMaxTokens},
                   {"max_decoded_queries", work::kMaxDecodedQueries},
                   {"max_separate_parts", MergeOp::kMaxSeparateParts},
                   {"tile_map_block", ClassifyOp::kBlock},
                   {"spare_tile_rows", kSpareTiles},
                   {"partial_tile", static_cast<int>(ClassifyOp::kPartial)}};
  return llvm::formatv("{0}", limits);
}

const char *fa4GetLimits() {
  static const std::string limits = describeLimits();
  return limits.c_str();
}

// The measures of error, and their bounds.

#include "Check.h"

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fa4;

/// Absolute, where the reference is all zeros.
static double getRelativeL2(const HostTensor &actual,
                            const HostTensor &reference) {
  double error = 0, norm = 0;
  for (size_t i = 0, end = actual.getNumElements(); i < end; ++i) {
    double expected = reference.get(i), difference = actual.get(i) - expected;
    error += difference * difference;
    norm += expected * expected;
  }
  return std::sqrt(norm == 0 ? error : error / norm);
}

/// Equal infinities, as in the LSE of a row that sees no key, do not differ.
static double getLargestDifference(const HostTensor &actual,
                                   const HostTensor &reference) {
  double largest = 0;
  for (size_t i = 0, end = actual.getNumElements(); i < end; ++i) {
    double got = actual.get(i), expected = reference.get(i);
    if (std::isnan(got) || std::isnan(expected))
      return NAN;
    if (got != expected)
      largest = std::max(largest, std::abs(got - expected));
  }
  return largest;
}

/// Where `reference` has a byte for each FP4 code, `actual` has one for two.
static double countDifferentCodes(const HostTensor &actual,
                                  const HostTensor &reference) {
  bool isPacked = isa<Float4E2M1FNType>(actual.getElementType());
  double count = 0;
  for (auto [index, expected] : llvm::enumerate(reference.getBytes()))
    count += isPacked ? (actual.getBytes()[index / 2] >> (index % 2 * 4) &
                         0xf) != (expected & 0xf)
                      : actual.getBytes()[index] != expected;
  return count;
}

/// The error that FP4 probabilities may add, which the reference leaves out. It
/// is 0 if there are none.
static double findPvBound(AttentionOp op) {
  if (!op.getPvFormat() || op.getPvFormat() == QuantFormat::FP8 ||
      op.getWideP())
    return 0;
  return (op.getPvFormat() == QuantFormat::NVFP4 ? 0.12 : 0.2) *
         (op.getFastSoftmax() ? 2 : 1);
}

static bool mayRoundToFp8(AttentionOp op) {
  if (op.getPvFormat())
    return !op.getWideP();
  auto value = op.getValue().getDefiningOp<DequantizeOp>();
  return value && value.getFormat() == QuantFormat::FP8 && !op.getWideP() &&
         (op.getQkFormat() || (op.getQuery().getDefiningOp<DequantizeOp>() &&
                               op.getKey().getDefiningOp<DequantizeOp>()));
}

Verdict fa4::compare(Value result, const HostTensor &actual,
                     const HostTensor &reference) {
  if (actual.getElementType().getIntOrFloatBitWidth() <= 8)
    return {"differing codes", countDifferentCodes(actual, reference), 0};
  if (result.getDefiningOp<AppendOp>())
    return {"differing bytes", countDifferentCodes(actual, reference), 0};
  auto merge = result.getDefiningOp<MergeOp>();
  auto attention = result.getDefiningOp<AttentionOp>();
  if (double bound = attention ? findPvBound(attention) : 0; bound > 0)
    return result == attention.getLse()
               ? Verdict{"largest absolute error",
                         getLargestDifference(actual, reference), 2 * bound}
               : Verdict{"relative L2 error", getRelativeL2(actual, reference),
                         bound};
  if ((attention && result == attention.getLse()) ||
      (merge && result == merge.getLse()))
    return {"largest absolute error", getLargestDifference(actual, reference),
            1e-3};
  if (auto backward = result.getDefiningOp<AttentionBackwardOp>()) {
    bool isBF16 = getElementTypeOrSelf(backward.getQuery()).isBF16() ||
                  getElementTypeOrSelf(result).isBF16();
    return {"relative L2 error", getRelativeL2(actual, reference),
            isBF16 ? 5e-3 : 8e-4};
  }
  if (attention && mayRoundToFp8(attention))
    return {"relative L2 error", getRelativeL2(actual, reference), 4e-2};
  // Probabilities are rounded to the query's type, however wide the output.
  bool roundsToBF16 =
      getElementTypeOrSelf(result).isBF16() ||
      (attention && getElementTypeOrSelf(attention.getQuery()).isBF16());
  return {"relative L2 error", getRelativeL2(actual, reference),
          roundsToBF16 ? 4e-3 : 6e-4};
}

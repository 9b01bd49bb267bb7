#include "MmaSync/MmaSync.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

void pipe::issueMmaSync(Emitter &e, ArrayRef<Value> a, ArrayRef<Value> b,
                        ArrayRef<Value *> c, Type element) {
  // The op takes f16 as vectors, and bf16 as plain words.
  Type pairType = e.getI32Type();
  if (element.isF16())
    pairType = VectorType::get(2, element);
  auto typed = [&](ArrayRef<Value> words) {
    return llvm::map_to_vector(
        words, [&](Value word) { return e.bitcast(word, pairType); });
  };
  Registers left = typed(a), right = typed(b);
  auto type = element.isF16() ? NVVM::MMATypes::f16 : NVVM::MMATypes::bf16;
  Value product = NVVM::MmaOp::create(
      e,
      LLVM::LLVMStructType::getLiteral(e.getContext(),
                                       SmallVector<Type>(4, e.getF32Type())),
      left, right, llvm::to_vector_of<Value>(llvm::make_pointee_range(c)),
      {16, 8, 16}, /*b1Op=*/std::nullopt, /*intOverflow=*/std::nullopt,
      std::array{type, type},
      std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
  for (auto [index, sum] : llvm::enumerate(c))
    *sum =
        LLVM::ExtractValueOp::create(e, product, static_cast<int64_t>(index));
}

void pipe::populateMmaSyncPatterns(Patterns &patterns) {
  patterns.add(lowerWarpMma);
  patterns.add(lowerFromSlots);
}

#include "Forward/Inputs.h"

#include <numeric>

using namespace mlir::fa4;

RowTiling Tiling::getListTiling() const {
  int64_t all = getUsedRows() * together;
  int64_t queries = all / std::gcd(all, rowsPerQuery);
  // Fewer queries than a block of the tile map would only repeat a list.
  if (queries < ClassifyOp::kBlock)
    queries = llvm::divideCeilSigned(ClassifyOp::kBlock, queries) * queries;
  return {queries, rowsPerQuery};
}

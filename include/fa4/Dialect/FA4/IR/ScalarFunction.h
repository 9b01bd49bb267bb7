// The `score_mod` and `mask_mod` regions.

#ifndef FA4_DIALECT_FA4_IR_SCALARFUNCTION_H
#define FA4_DIALECT_FA4_IR_SCALARFUNCTION_H

#include "mlir/IR/Operation.h"

namespace mlir::fa4 {

/// The block of such a region, or null.
class ScalarFunction {
public:
  /// The batch entry, the head, the query and the key.
  static constexpr unsigned kIndices = 4;

  explicit ScalarFunction(Block *block = nullptr) : block(block) {}
  explicit operator bool() const { return block; }
  Block &getBody() const { return *block; }

  bool isScore() const { return block->getNumArguments() > kIndices; }
  StringRef getName() const { return isScore() ? "score_mod" : "mask_mod"; }

  Value getScore() const { return block->getArgument(0); }
  ValueRange getIndices() const {
    return block->getArguments().take_back(kIndices);
  }
  Value getBatch() const { return getIndices()[0]; }
  Value getHead() const { return getIndices()[1]; }
  Value getQuery() const { return getIndices()[2]; }
  Value getKey() const { return getIndices()[3]; }
  Value getResult() const { return block->back().getOperand(0); }

private:
  Block *block;
};

/// Marks a region's `tensor.extract` whose result counts only where it is in
/// range, so that upstream may fold it.
constexpr StringLiteral kInBoundsAttrName = "fa4.in_bounds";

/// The most ops of a region that is compiled.
constexpr size_t kMaxRegionOps = 4096;

bool isRegionScalar(Type type);

/// If no region may hold `op`, the end of a sentence that says so.
std::optional<std::string> findScalarObstacle(Operation *op);

/// Checks that a region may hold `op`, and otherwise says what to write.
LogicalResult verifyScalarOp(Operation *op, StringRef function);

} // namespace mlir::fa4

#endif // FA4_DIALECT_FA4_IR_SCALARFUNCTION_H

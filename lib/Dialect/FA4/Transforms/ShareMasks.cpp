// Gives the attentions that have one mask one `fa4.classify`.

#include "fa4/Dialect/FA4/Transforms/Passes.h"

#include "fa4/Dialect/FA4/Analysis/Mask.h"
#include "fa4/Dialect/FA4/Analysis/Stored.h"
#include "fa4/Dialect/FA4/Analysis/SymbolicSizes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::fa4 {
#define GEN_PASS_DEF_SHAREMASKSPASS
#include "fa4/Dialect/FA4/Transforms/Passes.h.inc"
} // namespace mlir::fa4

using namespace mlir;
using namespace mlir::fa4;

ScalarFunction fa4::getSharedScoreMod(AttentionOp op) {
  // These would hide the key beside which the others have no weight.
  bool hidesMore = op.getCausal() || op.hasWindow() || op.getPageTable();
  bool isShared = op.getFiniteMask() && !hidesMore && !op.getBias() &&
                  FiniteMask::find(op.getScoreMod());
  return isShared ? op.getScoreMod() : ScalarFunction();
}

ClassifyOp fa4::buildClassify(OpBuilder &b, AttentionOp op,
                              ScalarFunction scoreMod) {
  auto functions = llvm::filter_to_vector(
      std::array{op.getMaskMod(), scoreMod},
      [](ScalarFunction x) { return static_cast<bool>(x); });
  auto type = RankedTensorType::get(
      SmallVector<int64_t>(4, ShapedType::kDynamic), b.getI8Type());
  auto classify = ClassifyOp::create(
      b, op.getLoc(), type, Stored::behind(op.getQuery()).data,
      Stored::behind(op.getKey()).data, op.getKvLengths(), op.getPageTable(),
      op.getCuSeqlensQ(), op.getCuSeqlensK(), op.getMask(),
      /*keywords=*/nullptr, functions.size());
  IRMapping mapping;
  for (auto [function, region] : llvm::zip(functions, classify.getFunctions()))
    function.getBody().getParent()->cloneInto(&region, mapping);
  return classify;
}

/// Solving needs a region that holds all its scalars.
static bool capturesScalars(ScalarFunction function) {
  SetVector<Value> outer;
  getUsedValuesDefinedAbove(*function.getBody().getParent(), outer);
  return llvm::any_of(outer, [](Value x) {
    return !isa<TensorType>(x.getType()) &&
           !x.getDefiningOp<arith::ConstantOp>();
  });
}

static bool isClassified(AttentionOp op) {
  if (op.getTileMap() || op.getBatchInvariant() || op.getKeyIndices() ||
      op->use_empty())
    return false;
  // It would lose the map that it makes for itself.
  if (op.getFiniteMask())
    return static_cast<bool>(getSharedScoreMod(op));
  ScalarFunction function = op.getMaskMod();
  return op.getMask() ||
         (function && !capturesScalars(function) && !countBounds(function));
}

static bool haveOneMask(AttentionOp x, AttentionOp y) {
  auto getOperands = [](AttentionOp op) {
    return std::array<Value, 5>{op.getMask(), op.getKvLengths(),
                                op.getPageTable(), op.getCuSeqlensQ(),
                                op.getCuSeqlensK()};
  };
  return getOperands(x) == getOperands(y) && x.getHeads() == y.getHeads() &&
         areEquivalent(x.getMaskMod(), y.getMaskMod()) &&
         areEquivalent(getSharedScoreMod(x), getSharedScoreMod(y));
}

static bool haveOneLength(AttentionOp x, AttentionOp y, SymbolicSizes &sizes) {
  auto agree = [&](TypedValue<RankedTensorType> a, Value b) {
    return llvm::all_of(llvm::seq(a.getType().getRank() - 2),
                        [&](int64_t axis) {
                          return sizes.get({a, axis}) == sizes.get({b, axis});
                        });
  };
  return agree(x.getQuery(), y.getQuery()) && agree(x.getKey(), y.getKey());
}

namespace {
struct ShareMasks : fa4::impl::ShareMasksPassBase<ShareMasks> {
  void runOnOperation() override {
    SmallVector<AttentionOp> all, firsts;
    getOperation()->walk([&](AttentionOp op) { all.push_back(op); });
    if (all.size() < 2)
      return;
    DominanceInfo dominance;
    std::map<Block *, SymbolicSizes> sizes;
    for (AttentionOp op : llvm::make_filter_range(all, isClassified)) {
      SymbolicSizes &known =
          sizes.try_emplace(op->getBlock(), op->getBlock()).first->second;
      auto *first = llvm::find_if(firsts, [&](AttentionOp other) {
        return other->getParentWithTrait<OpTrait::IsIsolatedFromAbove>() ==
                   op->getParentWithTrait<OpTrait::IsIsolatedFromAbove>() &&
               dominance.properlyDominates(other, op) &&
               haveOneMask(other, op) && haveOneLength(other, op, known);
      });
      if (first == firsts.end()) {
        firsts.push_back(op);
        continue;
      }
      if (OpBuilder b(*first); !first->getTileMap())
        first->getTileMapMutable().assign(
            buildClassify(b, *first, getSharedScoreMod(*first)));
      op.getTileMapMutable().assign(first->getTileMap());
    }
  }
};
} // namespace

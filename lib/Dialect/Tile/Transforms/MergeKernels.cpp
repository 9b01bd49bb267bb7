#include "fa4/Dialect/Tile/Transforms/Passes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::fa4::tile {
#define GEN_PASS_DEF_MERGEKERNELSPASS
#include "fa4/Dialect/Tile/Transforms/Passes.h.inc"

static DictionaryAttr getUnnamedAttributes(KernelOp kernel) {
  NamedAttrList attributes(kernel->getAttrDictionary());
  attributes.erase(SymbolTable::getSymbolAttrName());
  return attributes.getDictionary(kernel.getContext());
}

/// Equal for identical kernels, and for few others.
static size_t hashKernel(KernelOp kernel) {
  llvm::hash_code hash = hash_value(getUnnamedAttributes(kernel));
  kernel.getRegion().walk([&](Operation *op) {
    hash =
        llvm::hash_combine(hash, OperationEquivalence::computeHash(
                                     op, OperationEquivalence::ignoreHashValue,
                                     OperationEquivalence::ignoreHashValue,
                                     OperationEquivalence::IgnoreLocations));
  });
  return hash;
}

static bool areIdentical(KernelOp x, KernelOp y) {
  return getUnnamedAttributes(x) == getUnnamedAttributes(y) &&
         OperationEquivalence::isRegionEquivalentTo(
             &x.getRegion(), &y.getRegion(),
             OperationEquivalence::IgnoreLocations);
}

namespace {
struct MergeKernels : impl::MergeKernelsPassBase<MergeKernels> {
  void runOnOperation() override {
    DenseMap<Attribute, Attribute> renamed;
    for (auto module : getOperation().getOps<gpu::GPUModuleOp>()) {
      auto refer = [&](KernelOp kernel) {
        return SymbolRefAttr::get(module.getNameAttr(),
                                  FlatSymbolRefAttr::get(kernel));
      };
      std::map<size_t, SmallVector<KernelOp, 1>> kept;
      for (KernelOp kernel : llvm::to_vector(module.getOps<KernelOp>())) {
        SmallVector<KernelOp, 1> &similar = kept[hashKernel(kernel)];
        auto *twin = llvm::find_if(
            similar, [&](KernelOp x) { return areIdentical(x, kernel); });
        if (twin == similar.end()) {
          similar.push_back(kernel);
          continue;
        }
        renamed[refer(kernel)] = refer(*twin);
        kernel.erase();
      }
    }
    if (renamed.empty())
      return markAllAnalysesPreserved();
    getOperation().walk([&](Operation *op) {
      for (NamedAttribute attribute : op->getAttrDictionary())
        if (Attribute name = renamed.lookup(attribute.getValue()))
          op->setAttr(attribute.getName(), name);
    });
  }
};
} // namespace
} // namespace mlir::fa4::tile

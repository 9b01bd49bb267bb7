// Names entry points and finds them in a converted module.

#include "fa4/Conversion/HostToLLVM/EntryPoint.h"

#include "Legality.h"
#include "fa4/Dialect/Host/IR/Host.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::fa4;

std::string fa4::sanitizeIdentifier(StringRef name) {
  std::string identifier = name.str();
  for (char &c : identifier)
    if (!llvm::isAlnum(c))
      c = '_';
  return identifier;
}

std::string EntryPoint::getSymbol() const {
  return "fa4_" + sanitizeIdentifier(name);
}

std::string EntryPoint::getInputLabel(unsigned index) const {
  std::string label = "input " + std::to_string(index);
  if (index < inputNames.size() && !inputNames[index].empty())
    label += " (" + inputNames[index] + ")";
  return label;
}

SmallVector<int64_t> fa4::getStoredShape(RankedTensorType type) {
  SmallVector<int64_t> shape(type.getShape());
  if (isa<Float4E2M1FNType>(type.getElementType()))
    shape.back() /= 2;
  return shape;
}

SmallVector<EntryPoint> fa4::getEntryPoints(ModuleOp module) {
  auto *dialect = module.getContext()->getOrLoadDialect<host::HostDialect>();
  SmallVector<EntryPoint> entries;
  for (auto func : module.getOps<LLVM::LLVMFuncOp>()) {
    StringAttr name = dialect->getSourceNameAttrHelper().getAttr(func);
    TypeAttr type = dialect->getSourceTypeAttrHelper().getAttr(func);
    ArrayAttr inputs = dialect->getInputNamesAttrHelper().getAttr(func);
    if (!name || !type || !inputs || !isa<FunctionType>(type.getValue()))
      continue;
    EntryPoint entry = {name, cast<FunctionType>(type.getValue()), {}, {}, {}};
    if (auto aligned = dialect->getAlignedInputsAttrHelper().getAttr(func))
      llvm::append_range(entry.alignedInputs, aligned.asArrayRef());
    entry.alignedInputs.resize(entry.type.getNumInputs());
    if (auto updated = dialect->getUpdatedInputsAttrHelper().getAttr(func))
      llvm::append_range(entry.updatedInputs, updated.asArrayRef());
    entry.updatedInputs.resize(entry.type.getNumResults(), -1);
    for (Attribute input : inputs) {
      auto string = dyn_cast<StringAttr>(input);
      entry.inputNames.push_back(string ? sanitizeIdentifier(string) : "");
    }
    entries.push_back(std::move(entry));
  }
  return entries;
}

SmallVector<StringRef> fa4::getEmbeddedPtx(ModuleOp module) {
  auto *dialect = module.getContext()->getOrLoadDialect<host::HostDialect>();
  SmallVector<StringRef> texts;
  for (auto binary : module.getOps<gpu::BinaryOp>())
    for (auto object : binary.getObjects().getAsRange<gpu::ObjectAttr>())
      if (object.getFormat() == gpu::CompilationTarget::Assembly &&
          getLaunchedModules(module).contains(binary.getNameAttr()))
        texts.push_back(object.getObject());
  for (auto global : module.getOps<LLVM::GlobalOp>())
    if (dialect->getPtxAttrHelper().isAttrPresent(global))
      if (auto text = dyn_cast_if_present<StringAttr>(global.getValueAttr()))
        texts.push_back(text.getValue().rtrim('\0'));
  return texts;
}

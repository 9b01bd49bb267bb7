// Works out what callers must know of a function, and keeps it for later.

#include "Signature.h"

#include "Legality.h"
#include "Storage.h"
#include "fa4/Dialect/FA4/Analysis/Views.h"
#include "fa4/Dialect/Host/IR/Host.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fa4;

/// The argument whose memory `tensor` has if the caller updates it in place.
static BlockArgument findArgument(Value tensor) {
  Value storage = getStorage(stripViews(tensor));
  OpOperand *copied = getCopiedOperand(storage);
  if (copied && isLastRead(*copied))
    storage = stripViews(copied->get());
  return dyn_cast<BlockArgument>(storage);
}

/// The argument that the caller may also pass as `result`, or null.
static BlockArgument findUpdated(Value result) {
  Returned returned(result);
  BlockArgument origin = returned.getOrigin();
  bool isFree = origin && (returned.start ? returned.canUpdateStart()
                                          : findArgument(result) == origin);
  return isFree && succeeded(verifyCompatibleShape(origin.getType(),
                                                   result.getType()))
             ? origin
             : BlockArgument();
}

static bool needsAlignedRows(func::FuncOp source, Value input) {
  // A function that asks has a kernel for either answer.
  for (auto test : source.getOps<host::IsAlignedOp>())
    if (stripViews(test.getTensor()) == input)
      return false;
  for (auto launch : source.getOps<host::LaunchOp>()) {
    host::AbiAttr abi = launch.getAbiAttr();
    if (!abi)
      continue;
    SmallVector<Value> tensors(launch.getInputs());
    llvm::append_range(tensors, launch.getResults());
    for (host::ParamAttr param : abi.getParams())
      if (param.needsAlignedRows() &&
          findArgument(tensors[param.getOperand()]) == input)
        return true;
  }
  return false;
}

EntryPoint fa4::describeEntryPoint(func::FuncOp source) {
  EntryPoint entry = {source.getName(), source.getFunctionType(), {}, {}, {}};
  for (Value input : source.getArguments()) {
    entry.alignedInputs.push_back(needsAlignedRows(source, input));
    auto named = dyn_cast<NameLoc>(input.getLoc());
    entry.inputNames.push_back(named ? sanitizeIdentifier(named.getName())
                                     : "");
  }
  for (Value result : source.front().back().getOperands()) {
    BlockArgument input = findUpdated(result);
    entry.updatedInputs.push_back(input ? int64_t(input.getArgNumber()) : -1);
  }
  return entry;
}

void fa4::recordEntryPoint(const EntryPoint &entry, LLVM::LLVMFuncOp func) {
  Builder b(func.getContext());
  auto *dialect = b.getContext()->getLoadedDialect<host::HostDialect>();
  dialect->getSourceNameAttrHelper().setAttr(func, b.getStringAttr(entry.name));
  dialect->getSourceTypeAttrHelper().setAttr(func, TypeAttr::get(entry.type));
  dialect->getAlignedInputsAttrHelper().setAttr(
      func, b.getDenseBoolArrayAttr(entry.alignedInputs));
  dialect->getUpdatedInputsAttrHelper().setAttr(
      func, b.getDenseI64ArrayAttr(entry.updatedInputs));
  dialect->getInputNamesAttrHelper().setAttr(
      func, b.getStrArrayAttr(llvm::to_vector_of<StringRef>(entry.inputNames)));
}

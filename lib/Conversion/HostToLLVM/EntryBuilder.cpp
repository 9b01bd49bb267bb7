#include "EntryBuilder.h"

#include "Legality.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fa4;

EntryBuilder::EntryBuilder(Location loc, RuntimeBuilder &runtime,
                           StringRef symbol, unsigned numPointers)
    : ImplicitLocOpBuilder(loc, loc.getContext()), runtime(runtime),
      ptr(getType<LLVM::LLVMPointerType>()) {
  function = LLVM::LLVMFuncOp::create(
      *this, symbol,
      LLVM::LLVMFunctionType::get(getI32Type(),
                                  SmallVector<Type>(numPointers, ptr)));
  Block *start = function->addEntryBlock(*this);
  exit = createBlock(&function->getBody(), {}, getI32Type(), loc);
  LLVM::ReturnOp::create(*this, exit->getArgument(0));
  setInsertionPointToEnd(start);
}

DetachedFunc EntryBuilder::finish() {
  Value status = LLVM::ConstantOp::create(*this, getI32Type(), FA4_SUCCESS);
  LLVM::BrOp::create(*this, status, exit);
  return std::move(function);
}

void EntryBuilder::require(StringRef callee, ValueRange arguments) {
  Value status = runtime.call(*this, callee, arguments);
  Value ok = LLVM::ConstantOp::create(*this, status.getType(), FA4_SUCCESS);
  Value passed =
      LLVM::ICmpOp::create(*this, LLVM::ICmpPredicate::eq, status, ok);
  Block *next = OpBuilder(getContext()).createBlock(exit);
  LLVM::CondBrOp::create(*this, passed, next, ValueRange(), exit, status);
  setInsertionPointToEnd(next);
}

Value EntryBuilder::integer(int64_t value) {
  return LLVM::ConstantOp::create(*this, getI64Type(), value);
}

Value EntryBuilder::lower(OpFoldResult integer) {
  if (auto constant = dyn_cast<Attribute>(integer))
    return this->integer(cast<IntegerAttr>(constant).getInt());
  Value known = scalars.lookupOrNull(cast<Value>(integer));
  return known ? getValueOrCreateCastToIndexLike(*this, getLoc(), getI64Type(),
                                                 known)
               : Value();
}

Value EntryBuilder::address(LLVM::GlobalOp global) {
  return LLVM::AddressOfOp::create(*this, global);
}

Value EntryBuilder::element(Value tensor) {
  return integer(*getRuntimeElement(getElementTypeOrSelf(tensor)));
}

Value EntryBuilder::allocate(int64_t numWords) {
  InsertionGuard guard(*this);
  setInsertionPointToStart(&function->front());
  return LLVM::AllocaOp::create(*this, ptr, getI64Type(), integer(numWords));
}

void EntryBuilder::store(ValueRange words, Value destination) {
  for (auto [index, word] : llvm::enumerate(words))
    LLVM::StoreOp::create(
        *this, word,
        LLVM::GEPOp::create(*this, ptr, word.getType(), destination,
                            ArrayRef<LLVM::GEPArg>{int32_t(index)}));
}

Value EntryBuilder::spill(ValueRange words) {
  Value array = allocate(static_cast<int64_t>(words.size()));
  store(words, array);
  return array;
}

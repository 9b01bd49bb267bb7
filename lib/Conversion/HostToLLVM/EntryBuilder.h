// Builds one C function that calls the runtime.

#ifndef FA4_LIB_CONVERSION_HOSTTOLLVM_ENTRYBUILDER_H
#define FA4_LIB_CONVERSION_HOSTTOLLVM_ENTRYBUILDER_H

#include "RuntimeBuilder.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::fa4 {

using DetachedFunc = OwningOpRef<LLVM::LLVMFuncOp>;

/// The function takes pointers and gives a status. Its words are i64.
class EntryBuilder : public ImplicitLocOpBuilder {
public:
  EntryBuilder(Location loc, RuntimeBuilder &runtime, StringRef symbol,
               unsigned numPointers);

  ValueRange getArguments() { return function->getArguments(); }

  /// Calls the runtime, and returns from the function if that fails.
  void require(StringRef callee, ValueRange arguments);

  Value integer(int64_t value);
  Value address(LLVM::GlobalOp global);
  Value string(StringRef text) { return address(runtime.getString(text)); }
  /// The runtime's name for the elements of a source tensor.
  Value element(Value tensor);

  Value allocate(int64_t numWords);
  Value allocateTensor() { return allocate(RuntimeBuilder::getTensorWords()); }
  void store(ValueRange words, Value destination);
  Value spill(ValueRange words);

  /// The word for an integer of the source, or null if that is not known.
  Value lower(OpFoldResult integer);

  DetachedFunc finish();

  RuntimeBuilder &runtime;
  /// What the source's scalars have become.
  IRMapping scalars;
  /// The stored extents of its tensors. One that is not known is null.
  using Shape = SmallVector<Value>;
  DenseMap<Value, Shape> shapes;

private:
  Type ptr;
  DetachedFunc function;
  Block *exit;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_HOSTTOLLVM_ENTRYBUILDER_H

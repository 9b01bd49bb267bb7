// Builds the constants and calls that the C runtime understands.

#ifndef FA4_LIB_CONVERSION_HOSTTOLLVM_RUNTIMEBUILDER_H
#define FA4_LIB_CONVERSION_HOSTTOLLVM_RUNTIMEBUILDER_H

#include "fa4/Dialect/Host/IR/Host.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/BuiltinOps.h"

#include <variant>

namespace mlir::fa4 {

/// The file, line and column of `loc`, for a message at run time.
std::string describeLocation(Location loc);

/// The one place that knows the struct layouts of fa4-c/Runtime.h.
class RuntimeBuilder {
public:
  RuntimeBuilder(ModuleOp module, SymbolTable &symbols);

  /// A null-terminated string.
  LLVM::GlobalOp getString(StringRef text);
  LLVM::GlobalOp getIntegers(ArrayRef<int64_t> values);
  /// The `FA4RtConstant` of a dense tensor.
  LLVM::GlobalOp getConstant(DenseElementsAttr elements);
  /// The `FA4RtLaunch` of `op`, whose tensors errors call `names`.
  FailureOr<LLVM::GlobalOp> getLaunch(host::LaunchOp op,
                                      ArrayRef<std::string> names);

  /// Calls the runtime function `name` and returns its status.
  Value call(ImplicitLocOpBuilder &b, StringRef name, ValueRange arguments);

  /// Memory for a DLTensor, in 64-bit words.
  static int64_t getTensorWords();
  /// Reads the extent along `axis` of the DLTensor at `tensor`.
  static Value loadExtent(ImplicitLocOpBuilder &b, Value tensor, int64_t axis);

private:
  /// An integer, or the address of a global, which may be null.
  using Field = std::variant<int64_t, LLVM::GlobalOp>;

  LLVM::GlobalOp createGlobal(StringRef name, Type type, Attribute value);
  LLVM::GlobalOp createBytes(StringRef name, StringRef bytes);
  LLVM::GlobalOp createStruct(StringRef name, ArrayRef<Field> fields);
  LLVM::GlobalOp createParams(ArrayRef<host::ParamAttr> params);
  FailureOr<LLVM::GlobalOp> getImage(gpu::BinaryOp binary);

  ModuleOp module;
  SymbolTable &symbols;
  Builder builder;
  llvm::StringMap<LLVM::GlobalOp> strings;
  DenseMap<Attribute, LLVM::GlobalOp> integers, constants;
  DenseMap<gpu::BinaryOp, LLVM::GlobalOp> images;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_HOSTTOLLVM_RUNTIMEBUILDER_H

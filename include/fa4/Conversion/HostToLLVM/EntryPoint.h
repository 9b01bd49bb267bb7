// The C interface of a compiled function.

#ifndef FA4_CONVERSION_HOSTTOLLVM_ENTRYPOINT_H
#define FA4_CONVERSION_HOSTTOLLVM_ENTRYPOINT_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"

namespace mlir::fa4 {

struct EntryPoint {
  /// The source function's name: any bytes at all.
  StringRef name;
  /// Its type: ranked tensors only.
  FunctionType type;
  /// What the source called each input, or nothing. Fit for a C comment.
  SmallVector<std::string> inputNames;
  /// Whether each input needs an address and strides in multiples of 16 bytes.
  SmallVector<bool> alignedInputs;
  /// For each output, the input that it may update in place, or -1.
  SmallVector<int64_t> updatedInputs;

  /// "fa4_" and the name, with '_' for each byte that C would not accept.
  std::string getSymbol() const;
  std::string getResultShapesSymbol() const {
    return getSymbol() + "_result_shapes";
  }
  std::string getWorkspaceBytesSymbol() const {
    return getSymbol() + "_workspace_bytes";
  }

  /// What messages call an input: "input 0 (q)".
  std::string getInputLabel(unsigned index) const;
};

/// The entry points of a converted module, in source order.
SmallVector<EntryPoint> getEntryPoints(ModuleOp module);

/// The PTX of each kernel module that has already been embedded.
SmallVector<StringRef> getEmbeddedPtx(ModuleOp module);

/// The shape of the DLTensor that holds `type`: FP4 has two codes in a byte.
SmallVector<int64_t> getStoredShape(RankedTensorType type);

/// Replaces each byte that a C identifier cannot hold with '_'.
std::string sanitizeIdentifier(StringRef name);

} // namespace mlir::fa4

#endif // FA4_CONVERSION_HOSTTOLLVM_ENTRYPOINT_H

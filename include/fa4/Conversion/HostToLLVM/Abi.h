// The ways in which compiled fa4 ops are called.

#ifndef FA4_CONVERSION_HOSTTOLLVM_ABI_H
#define FA4_CONVERSION_HOSTTOLLVM_ABI_H

#include "llvm/Support/CommandLine.h"

namespace mlir::fa4 {

/// docs/embedding.md describes each.
enum class Abi : uint8_t { Inferred, C, Device, Host };

inline llvm::cl::ValuesClass getAbiNames() {
  return llvm::cl::values(
      clEnumValN(Abi::Inferred, "inferred", "by what surrounds each op"),
      clEnumValN(Abi::C, "c", "as C functions"),
      clEnumValN(Abi::Device, "device", "on device buffers and a stream"),
      clEnumValN(Abi::Host, "host", "on host memory"));
}

} // namespace mlir::fa4

#endif // FA4_CONVERSION_HOSTTOLLVM_ABI_H

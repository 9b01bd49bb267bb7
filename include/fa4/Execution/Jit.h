// Loads object files into this process.

#ifndef FA4_EXECUTION_JIT_H
#define FA4_EXECUTION_JIT_H

#include "llvm/Support/Error.h"

#include <memory>

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace mlir::fa4 {

/// An object linked against the runtime. Its code lives as long as this does.
class LoadedObject {
public:
  static llvm::Expected<std::unique_ptr<LoadedObject>>
  load(llvm::StringRef object);
  ~LoadedObject();

  /// The address of a symbol that the object defines.
  llvm::Expected<void *> lookup(llvm::StringRef symbol) const;

private:
  explicit LoadedObject(std::unique_ptr<llvm::orc::LLJIT> jit);

  std::unique_ptr<llvm::orc::LLJIT> jit;
};

} // namespace mlir::fa4

#endif // FA4_EXECUTION_JIT_H

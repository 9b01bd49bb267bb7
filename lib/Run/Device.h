// The GPU or simulator that fa4-run uses, and memory on it.

#ifndef FA4_LIB_RUN_DEVICE_H
#define FA4_LIB_RUN_DEVICE_H

#include "HostTensor.h"
#include "llvm/Support/DynamicLibrary.h"

namespace mlir::fa4 {

/// Memory is never freed: the process runs one function and ends.
class Device {
public:
  /// Makes a GPU that is a `chip` current, for us and for the runtime. Without
  /// one, or when told to `simulate`, does the same with the simulator.
  static llvm::Expected<Device> open(StringRef chip, bool simulate);

  bool isSimulator() const { return simulated; }
  int getOrdinal() const { return ordinal; }
  /// Says what this is and, for the simulator, why.
  StringRef getDescription() const { return description; }

  /// Null if there are no bytes.
  llvm::Expected<void *> upload(ArrayRef<char> bytes);
  llvm::Error download(void *source, MutableArrayRef<char> bytes);
  llvm::Error synchronize();

  /// These are for the simulator alone, and fa4-c/Timing.h describes them.
  llvm::Error startTiming(bool runsWholeGrid);
  llvm::Expected<StringRef> getTimingReport();
  llvm::Expected<StringRef> getTimingTrace();

private:
  llvm::Error enter(const char *library);
  template <typename... Args>
  llvm::Error call(const char *name, Args... args);
  llvm::Expected<StringRef> callForText(const char *name);

  llvm::sys::DynamicLibrary driver;
  bool simulated = false;
  int ordinal = 0;
  std::string description;
};

} // namespace mlir::fa4

#endif // FA4_LIB_RUN_DEVICE_H

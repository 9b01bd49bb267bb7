//===- SharedShadow.h - The latest uses of each byte of shared memory -----===//

#ifndef FA4_SIMULATOR_CHECKS_SHAREDSHADOW_H
#define FA4_SIMULATOR_CHECKS_SHAREDSHADOW_H

#include "Checks/Access.h"
#include "Checks/UninitializedReads.h"

namespace fa4sim {

class SharedShadow {
public:
  SharedShadow(Cta &cta, UninitializedReads &uninitialized);

  /// Checks an access against the earlier ones, and remembers it.
  void access(const Actor &actor, SharedUse use, uint32_t offset,
              uint32_t bytes);
  /// Checks that the CTA, knowing `known` at its end, outlived every access.
  void checkExit(const Clock &known) const;

private:
  static constexpr uint32_t chunkBytes = 16;

  struct Record {
    Act act;
    SharedUse use;
    /// Bit i stands for byte i of the chunk.
    uint16_t bytes;
  };
  using Records = std::vector<Record>;

  void accessChunk(const Actor &actor, const Record &access, uint32_t chunk);
  void checkOrder(const Actor &actor, const Record &earlier,
                  const Record &access, uint32_t chunk) const;
  std::string describe(uint32_t chunk, uint16_t bytes) const;

  Cta &cta;
  UninitializedReads &uninitialized;
  std::vector<Records> chunks;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_CHECKS_SHAREDSHADOW_H

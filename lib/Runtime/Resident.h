// Device memory that the runtime keeps for as long as a context lives.

#ifndef FA4_LIB_RUNTIME_RESIDENT_H
#define FA4_LIB_RUNTIME_RESIDENT_H

#include "Driver.h"

namespace fa4rt {

/// Allocates a copy of `contents`, or zeros if that is null. It spoils no
/// capture that is under way, and any stream may use the memory at once.
int allocateResident(const Driver &driver, const void *contents, size_t bytes,
                     uintptr_t &address);

} // namespace fa4rt

#endif // FA4_LIB_RUNTIME_RESIDENT_H

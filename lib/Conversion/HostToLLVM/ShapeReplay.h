// No shape depends on what a kernel computes, so each C function of an entry
// point begins by replaying the source on shapes alone.

#ifndef FA4_LIB_CONVERSION_HOSTTOLLVM_SHAPEREPLAY_H
#define FA4_LIB_CONVERSION_HOSTTOLLVM_SHAPEREPLAY_H

#include "Descriptors.h"

namespace mlir::fa4 {

/// Whether a function asks the driver for the SM count. If not, whatever
/// depends on that is left out, and such an extent is a null value.
enum class Device : uint8_t { Unknown, Asked };

/// Adds what `op` gives to the builder's scalars and shapes, and makes its
/// checks.
void replayOnShapes(Operation *op, EntryBuilder &b, Descriptors &descriptors,
                    Device device);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_HOSTTOLLVM_SHAPEREPLAY_H

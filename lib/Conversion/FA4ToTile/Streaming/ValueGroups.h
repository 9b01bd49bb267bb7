// V as a `pv_format` has it: quantized a group of keys at a time, and
// transposed so that its blocks run along the axis that PV contracts.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_STREAMING_VALUEGROUPS_H
#define FA4_LIB_CONVERSION_FA4TOTILE_STREAMING_VALUEGROUPS_H

#include "Sequences/Sequences.h"

namespace mlir::fa4 {

/// Tensors on the host, or a kernel's views of them.
struct ValueGroups {
  /// `[groups, heads, dim, bytes]`. FP8 has no `scales`.
  Value codes, scales;
  /// `[groups, heads]`, or null if all would be 1.
  Value globalScales;

  explicit operator bool() const { return codes != nullptr; }
  ValueGroups addInputs(Launch &launch) const {
    return {launch.addInput(codes), launch.addInput(scales),
            launch.addInput(globalScales)};
  }
};

/// Launches, before `user`, what `op` would do up to its codes. `offsets` are
/// the op's, in order.
ValueGroups launchQuantizeGroups(Operation *user, FakeQuantizeOp op,
                                 Value offsets, SymbolTable &kernels);

/// The group that starts at key `first` of sequence `batch`, or -1 if there is
/// no such key. Dense sequences have room for `capacity` keys.
Value numberGroup(ScalarBuilder &b, const Span &keys, Value capacity,
                  Value batch, Value first);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_STREAMING_VALUEGROUPS_H

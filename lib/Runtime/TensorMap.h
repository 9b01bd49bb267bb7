// Describes a tensor to TMA.

#ifndef FA4_LIB_RUNTIME_TENSORMAP_H
#define FA4_LIB_RUNTIME_TENSORMAP_H

#include "Driver.h"
#include "fa4-c/Runtime.h"

namespace fa4rt {

/// Checks that TMA can address `tensor`, which is not empty.
int checkTensorMapLayout(const DLTensor &tensor, const char *name);

/// Encodes all of `tensor`. An empty one has no address of its own and is
/// described at `standIn`, which is never accessed.
int encodeTensorMap(const Driver &driver, const DLTensor &tensor,
                    const FA4RtParam &param, uintptr_t standIn,
                    CUtensorMap &map);

/// Likewise, but as `fa4_host.param` defines a ragged map.
int encodeRaggedMap(const Driver &driver, const DLTensor &tensor,
                    const FA4RtParam &param, uintptr_t standIn,
                    CUtensorMap &map);

} // namespace fa4rt

#endif // FA4_LIB_RUNTIME_TENSORMAP_H

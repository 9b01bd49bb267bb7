// How the CTAs of a persistent kernel share out its work items.

#ifndef FA4_LIB_CONVERSION_PIPETONVGPU_WORKITEMS_WORKCOUNTER_H
#define FA4_LIB_CONVERSION_PIPETONVGPU_WORKITEMS_WORKCOUNTER_H

#include "Emitter/Emitter.h"

namespace mlir::fa4::pipe {

/// The CTA's next work item, or `count` if it has none. One thread calls this,
/// and the ticket of `slot` counts its earlier calls. `grid` is below `count`.
Value claimItem(Emitter &e, Value slot, Value grid, Value count);

} // namespace mlir::fa4::pipe

#endif // FA4_LIB_CONVERSION_PIPETONVGPU_WORKITEMS_WORKCOUNTER_H

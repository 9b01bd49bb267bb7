// The kernel of one partial attention.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_FORWARDKERNEL_H
#define FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_FORWARDKERNEL_H

#include "Forward/WorkOrder.h"
#include "Merge/Results.h"
#include "fa4/Dialect/Work/IR/Work.h"
#include "fa4/Target/Chip.h"

namespace mlir::fa4 {

class ForwardKernel {
public:
  /// Launches, before `op`, whatever lists the tiles of its mask.
  ForwardKernel(work::PartialAttentionOp op, const Chip &chip,
                SymbolTable &kernels);

  /// Launches the kernel before the op's finish. It writes `finished`, `parts`
  /// or both, and the other is null. `share` has the plan on the host, or is
  /// null.
  tile::KernelOp launch(Results *finished, Results *parts,
                        const PlanShare *share);

  work::PartialAttentionOp op;
  tile::Schedule schedule;
  Mask mask;
  SequenceOperands sequences;
  Tiling tiling;

private:
  bool takesValueFromKey();
  void padChannels(Tiling &taken);
  Tiling takeTiling(const Chip &chip);
  Value listTiles();
  ValueGroups quantizeValue();
  AttentionInputs addInputs(Launch &launch);
  std::unique_ptr<WorkOrder> chooseOrder(const WorkSpace &space,
                                         const PlanShare *share);

  SymbolTable &kernels;
  Value tileLists;
  ValueGroups valueGroups;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_FORWARDKERNEL_H

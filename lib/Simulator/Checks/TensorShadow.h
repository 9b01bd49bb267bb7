//===- TensorShadow.h - The latest uses of each cell of tensor memory -----===//

#ifndef FA4_SIMULATOR_CHECKS_TENSORSHADOW_H
#define FA4_SIMULATOR_CHECKS_TENSORSHADOW_H

#include "Checks/Access.h"
#include "Checks/UninitializedReads.h"

namespace fa4sim {

class TensorShadow {
public:
  TensorShadow(Cta &cta, UninitializedReads &uninitialized)
      : cta(cta), uninitialized(uninitialized) {}

  /// Checks an access against the earlier ones, and remembers it.
  void access(const Actor &actor, TensorUse use, TensorRegion region);

private:
  using ColumnSet = TensorMemory::ColumnSet;

  struct Record {
    Act act;
    /// The instruction, as opposed to its completion.
    Event issue;
    TensorUse use;
    TensorRegion region;
    /// The part of the region that nothing newer stands for.
    ColumnSet columns;
    /// For a tcgen05.cp, the part that MMAs have read.
    ColumnSet consumed = {};
    /// The other columns of a copy, once a later copy has raced with it.
    ColumnSet contested = {};
    Act rival = {};
  };

  void accessGroup(const Actor &actor, const Record &access, unsigned group);
  static bool isPipelined(const Record &earlier, const Record &later);
  void checkOrder(const Actor &actor, const Record &earlier,
                  const Record &access, unsigned group) const;

  Cta &cta;
  UninitializedReads &uninitialized;
  std::array<std::vector<Record>, TensorRegion::groups> groups;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_CHECKS_TENSORSHADOW_H

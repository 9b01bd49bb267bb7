//===- Access.cpp - A use of memory, and who made it ----------------------===//

#include "Checks/Access.h"

namespace fa4sim {

void reportPair(Cluster &cluster, Rule rule, Access earlier, Access later,
                const std::string &place, std::string_view reason) {
  cluster.hazardAt(later.act.origin, rule, later.writes ? "writes " : "reads ",
                   place, ", which ", cluster.describe(earlier.act.origin),
                   earlier.writes ? " writes: " : " reads: ", reason);
}

// Operations complete in any order, so the order of issue tells more of what
// the kernel meant.
void reportUnordered(Cluster &cluster, Access earlier, Access later,
                     const std::string &place) {
  auto report = [&](Rule rule, std::string_view reason) {
    reportPair(cluster, rule, earlier, later, place, reason);
  };
  bool isInOrder = earlier.act.sequence <= later.act.sequence;
  const Access &first = isInOrder ? earlier : later;
  const Access &second = isInOrder ? later : earlier;
  if (first.act.unit && first.writes && !second.writes)
    report(Rule::EarlyRead, "the read does not wait for the asynchronous "
                            "write to complete");
  else if (first.act.unit && !first.writes)
    report(Rule::OperandOverwrite, "the write does not wait for the "
                                   "asynchronous read to complete");
  else
    report(Rule::Race, "nothing orders the two");
}

} // namespace fa4sim

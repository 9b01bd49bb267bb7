// The kernel of dQ alone. Queries are its rows, so it sums in a fixed order.

#include "Backward/GradientKernel.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

namespace {
class QueryGradients : GradientKernel {
public:
  QueryGradients(const Backward &backward, const Schedule &schedule)
      : GradientKernel(backward, "dq", RowsAre::Queries, schedule) {}

  Value build() {
    Value dq = addGradient(op.getQuery(), 0);
    begin(findOwnTile(b, queries.views[0], queries.offsets, rows * together,
                      sequences.heads, findLongest(), together));
    auto visit = [&](ValueRange sums,
                     const ScoreTiles &scores) -> SmallVector<Value> {
      Value byDot =
          narrow("ds", differentiate(scores, backward.function.byScore));
      return {accumulate("dq", byDot, revisit(0), sums[0])};
    };
    store(0, scaleSum(0, buildLoop(zeros(widths[0]), visit)[0]), dq);
    Value items =
        countOwnTiles(launch.host, sequences, rows * together, sequences.heads);
    return finish(launch.host.mul(items, together)).getResult(0);
  }
};
} // namespace

Value fa4::launchQueryGradients(const Backward &backward,
                                const Schedule &schedule) {
  return QueryGradients(backward, schedule).build();
}

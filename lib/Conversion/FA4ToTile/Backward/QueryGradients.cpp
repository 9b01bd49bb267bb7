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
    Value dq = addGradient(op.getQuery());
    begin(findOwnTile(b, queries.views[0], queries.offsets, rows,
                      sequences.heads, findLongest()));
    auto visit = [&](ValueRange sums,
                     const ScoreTiles &scores) -> SmallVector<Value> {
      Value byDot =
          narrow("ds", differentiate(scores, backward.function.byScore));
      return {accumulate("dq", byDot, visited[0], sums[0])};
    };
    store(0, scaleSum(0, buildLoop(zeros(widths[0]), visit)[0]), dq);
    return finish(countOwnTiles(launch.host, sequences, rows, sequences.heads))
        .getResult(0);
  }
};
} // namespace

Value fa4::launchQueryGradients(const Backward &backward,
                                const Schedule &schedule) {
  return QueryGradients(backward, schedule).build();
}

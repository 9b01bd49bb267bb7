#include "Backward/OwnTile.h"

#include "Forward/WorkOrder.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

/// The last work items, about two for each SM, are sorted longest first, so
/// that all SMs finish together.
constexpr int64_t kLevellingItems = 256;

OwnTile fa4::findOwnTile(ScalarBuilder &b, Value tokens, Value offsets,
                         int64_t rows, ScalarBuilder::Int heads,
                         Longest longest, int64_t together) {
  Value total = ExtentOp::create(b, tokens, offsets ? 0 : 1);
  Value tiles = b.ceilDiv(total, rows);
  if (offsets) {
    Value entries = ExtentOp::create(b, offsets, 0);
    tiles = b.add(b.add(b.div(total, rows), entries), kSpareTiles - 1);
  }
  Value item = b.div(Value(WorkItemOp::create(b)), together);
  Value number = b.rem(item, tiles), rest = b.div(item, tiles);
  if (longest != Longest::None && !offsets) {
    Value all = b.mul(Value(ExtentOp::create(b, tokens, 0)), heads);
    Value last = b.min(b.add(b.div(kLevellingItems / together, tiles), 1), all);
    std::tie(rest, number) = orderByHeadThenLength(b, item, tiles, all, last);
  }
  if (longest == Longest::Last)
    number = b.sub(b.sub(tiles, 1), number);
  Value head = b.rem(rest, heads);
  if (!offsets)
    return {b.div(rest, heads),
            head,
            b.mul(number, rows),
            {nullptr, total},
            number};

  OwnTile own = findOwnPackedTile(b, tokens, offsets, rows, number, head);
  SkipUnlessOp::create(b, b.less(own.first, own.span.count));
  return own;
}

OwnTile fa4::findOwnPackedTile(ScalarBuilder &b, Value tokens, Value offsets,
                               int64_t rows, Value number, Value head) {
  PackedTile found =
      findPackedTile(b, offsets, ExtentOp::create(b, tokens, 0), number, rows);
  Value first = b.mul(found.index, rows);
  Value batch = b.select(isSequence(b, offsets, found.batch), found.batch, -1);
  return {batch, head, first, found.span, number};
}

Value fa4::countOwnTiles(HostBuilder &host, const SequenceOperands &side,
                         int64_t rows, int64_t heads) {
  Value items = host.mul(side.countRowTiles(host, rows), heads);
  // Without packed tokens, even the spare tiles need not run.
  return host.mul(items, side.index.queryOffsets
                             ? host.min(side.queries.value, 1)
                             : side.batch.value);
}

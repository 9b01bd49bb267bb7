#include "Backward/Sharing.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

/// Two copies are always allowed, and more while they have no more elements.
constexpr int64_t kCopiedElements = 1 << 24;

Sharing::Sharing(Launch &launch, const SequenceOperands &sequences,
                 int64_t rows, ArrayRef<Value> extents)
    : launch(launch), sequences(sequences), rows(rows),
      isOwn{bool(extents[kBatch]), bool(extents[kHead]), bool(extents[kTile])} {
  HostBuilder &host = launch.host;
  countTiles(extents);
  Value one = host.index(1), places = one, sharers = one, elements = one;
  SmallVector<Size> sizes(1);
  for (auto [digit, count] : llvm::enumerate(counts)) {
    Value &product = isOwn[digit] ? places : sharers;
    product = host.mul(product, count);
    sizes.push_back(
        {isOwn[digit] ? extents[digit] : host.index(digit == kTile ? rows : 1),
         ""});
  }
  // Whole groups of columns keep the rows aligned.
  if (Value keys = extents.back())
    sizes.push_back(
        {host.mul(host.ceilDiv(keys, kColumnGroup), kColumnGroup), ""});
  for (const Size &size : llvm::drop_begin(sizes))
    elements = host.mul(elements, size.value);

  Value sms = host::SmCountOp::create(host);
  Value fitting =
      host.div(host.index(kCopiedElements), host.atLeastOne(elements));
  copies = host.min(host.div(host.mul(sms, 2), host.atLeastOne(places)),
                    host.max(fitting, host.index(2)));
  copies = host.atLeastOne(host.min(copies, sharers));
  turns = host.ceilDiv(sharers, copies);
  Value all = host.mul(places, copies);
  ctas = host.atLeastOne(host.min(all, sms));
  totalItems = items = host.mul(host.mul(host.ceilDiv(all, ctas), ctas), turns);

  sizes.front().value = copies;
  sums = launch.addOutput(
      RankedTensorType::get(
          SmallVector<int64_t>(sizes.size(), ShapedType::kDynamic),
          host.getF32Type()),
      "", sizes);
  launch.passSizes({&counts[kBatch], &counts[kHead], &counts[kTile], &copies,
                    &turns, &ctas, &totalItems});
}

/// Otherwise tiles are numbered within each sequence.
bool Sharing::numbersPackedTiles() const {
  return sequences.index.queryOffsets && !isOwn[kBatch] && !isOwn[kTile];
}

void Sharing::countTiles(ArrayRef<Value> extents) {
  HostBuilder &host = launch.host;
  Value queries = sequences.queries.value;
  if (isOwn[kTile])
    queries = host.min(queries, extents[kTile]);
  counts = {sequences.batch.value, host.index(sequences.heads),
            host.ceilDiv(queries, rows)};
  if (numbersPackedTiles()) {
    counts[kBatch] = host.min(queries, 1);
    counts[kTile] = sequences.countRowTiles(host, rows);
  }
}

Sharing::Item Sharing::findItem(Value queries, Value offsets) {
  ScalarBuilder &b = launch.b;
  LimitItemsOp::create(b, totalItems, ctas);
  // A CTA's items are `ctas` apart.
  Value number = WorkItemOp::create(b), round = b.div(number, ctas);
  Value place = b.add(b.mul(b.div(round, turns), ctas), b.rem(number, ctas));
  Value copy = b.rem(place, copies);
  Value rest[] = {b.add(b.mul(b.rem(round, turns), copies), copy),
                  b.div(place, copies)};
  std::array<Value, kDigits> digits;
  for (Digit digit : {kTile, kHead, kBatch}) {
    Value &own = rest[isOwn[digit]];
    digits[digit] = b.rem(own, counts[digit]);
    own = b.div(own, counts[digit]);
  }

  OwnTile tile{digits[kBatch],
               digits[kHead],
               b.mul(digits[kTile], rows),
               {nullptr, ExtentOp::create(b, queries, offsets ? 0 : 1)},
               digits[kTile]};
  if (numbersPackedTiles())
    tile = findOwnPackedTile(b, queries, offsets, rows, tile.number, tile.head);
  else if (offsets)
    tile.span = findPacked(b, offsets, tile.span.count, tile.batch);
  tile.batch = b.select(b.equal(b.bitOr(rest[0], rest[1]), 0), tile.batch, -1);

  Item item{tile, {copy}};
  for (auto [index, isIndexed] :
       llvm::zip(std::array{tile.batch, tile.head, tile.first}, isOwn))
    item.indices.push_back(isIndexed ? index : b.i32(0));
  return item;
}

#include "Streaming/ValidTokens.h"

using namespace mlir;
using namespace mlir::fa4;

ValidTokens::ValidTokens(Launch &launch, Value lengthTensor, Value cuSeqlens,
                         ArrayRef<Size> outer)
    : b(launch.b), lengths(launch.addInput(lengthTensor)),
      offsets(launch.addInput(cuSeqlens)) {
  if (!lengths)
    return;
  HostBuilder &host = launch.host;
  Size batch = host.size(lengthTensor, 0, "the number of lengths");
  if (!offsets) {
    host.require(batch, outer.front());
    return;
  }
  host.require(host.size(cuSeqlens, 0, "the number of offsets"),
               {host.createOrFold<arith::AddIOp>(batch.value, host.index(1)),
                "one more than that of lengths"});
}

Value ValidTokens::getLengths(Runs &runs, Value sequence) {
  return arith::MaxSIOp::create(
      b, runs.gatherEach("lengths", lengths, sequence), runs.splat(b.i32(0)));
}

Value ValidTokens::getOffset(Runs &runs, StringRef anchor, Value sequence) {
  return arith::MaxSIOp::create(b, runs.gatherEach(anchor, offsets, sequence),
                                runs.splat(b.i32(0)));
}

/// The last sequence that starts at or before `token`, or 0, by bisection.
Value ValidTokens::findSequence(Runs &runs, Value token, Value batch) {
  // `top` becomes the position of the highest bit of `last`.
  Value last = b.max(b.sub(batch, 1), 0), top = b.i32(0);
  for (int64_t bits : {16, 8, 4, 2, 1})
    top = b.add(top,
                b.select(b.equal(b.shr(last, b.add(top, bits)), 0), 0, bits));
  return runs.repeat(
      b.add(top, 1), runs.splat(b.i32(0)), [&](Value found, Value i) -> Value {
        Value next = arith::AddIOp::create(b, found,
                                           runs.splat(b.shl(1, b.sub(top, i))));
        next = arith::MinSIOp::create(b, next, runs.splat(last));
        Value startsLater = b.below(token, getOffset(runs, "probe", next));
        return arith::SelectOp::create(b, startsLater, found, next);
      });
}

Value ValidTokens::contains(Runs &runs) {
  if (!offsets)
    return b.below(runs.indices[1], getLengths(runs, runs.indices[0]));
  Value token = runs.indices[0];
  Value entries = tile::ExtentOp::create(b, offsets, 0);
  Value batch = b.sub(entries, 1);
  // Without lengths there are no gaps, so all sequences can count as one.
  Value first =
      lengths ? findSequence(runs, token, batch) : runs.splat(b.i32(0));
  Value next = lengths ? arith::AddIOp::create(b, first, runs.splat(b.i32(1)))
                       : runs.splat(batch);
  Value start = getOffset(runs, "start", first);
  Value end = arith::MaxSIOp::create(b, getOffset(runs, "end", next), start);
  Value count = arith::SubIOp::create(b, end, start);
  if (lengths)
    count = arith::MinSIOp::create(b, count, getLengths(runs, first));
  return b.below(b.sub(token, start), count);
}

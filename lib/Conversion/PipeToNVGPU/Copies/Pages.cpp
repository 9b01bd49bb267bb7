// Hides the scores of keys whose page does not exist. Each lane checks a few
// entries of the page table, and one vote finds that none is missing.

#include "Copies/Addresses.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

static void lowerHideMissing(Emitter &e, tile::HideMissingOp op) {
  Fragment fragment(op);
  int64_t columns = fragment.type.getDimSize(1);
  auto pageSize = static_cast<int64_t>(op.getPageSize());
  // So many adjacent columns always lie in one page.
  int64_t width = std::gcd(pageSize, columns), pieces = columns / width;
  Value sequence = e.scalar(op.getSequence()), first = e.scalar(op.getFirst());

  Registers pages;
  {
    OpBuilder::InsertionGuard guard(e);
    e.moveUpTo({sequence, first, e.lane});
    for (int64_t skipped = 0; skipped < pieces; skipped += kWarpThreads) {
      Value piece = e.min(e.add(e.lane, skipped), pieces - 1);
      Value token = e.add(first, e.mul(piece, width));
      pages.push_back(lookUpPage(e, op.getTable(), sequence, token, pageSize));
    }
  }
  Registers missing;
  Value any = e.i1(false);
  for (Value page : pages) {
    missing.push_back(arith::CmpIOp::create(e, arith::CmpIPredicate::uge, page,
                                            e.scalar(op.getPages())));
    any = e.bitOr(missing.back(), any);
  }

  Registers source = e.get(op.getSource());
  auto hide = [&] {
    for (Value &flags : missing)
      flags = NVVM::VoteSyncOp::create(e, e.getI32Type(), e.i32(-1), flags,
                                       NVVM::VoteSyncKind::ballot);
    Registers results;
    for (int64_t i : llvm::seq(fragment.size())) {
      int64_t offset = fragment.getColumnOffset(i % fragment.columns);
      Value piece = e.i32(offset / width);
      if (width % tile::kColumnGroup != 0 || fragment.isShared())
        piece = e.div(e.add(e.getFirstColumn(fragment), offset), width);
      Value flags = missing[offset / width / kWarpThreads];
      for (size_t word = 1; fragment.isShared() && word < missing.size();
           ++word)
        flags = e.select(
            e.equal(e.div(piece, kWarpThreads), static_cast<int64_t>(word)),
            missing[word], flags);
      Value bit = e.shr(flags, e.rem(piece, kWarpThreads));
      results.push_back(
          e.select(e.differ(e.bitAnd(bit, 1), 0), e.f32(-INFINITY), source[i]));
    }
    return results;
  };
  e.set(op, e.buildIfElse(e.inAnyLane(any), hide, [&] { return source; }));
}

void pipe::populatePagePatterns(Patterns &patterns) {
  patterns.add(lowerHideMissing);
}

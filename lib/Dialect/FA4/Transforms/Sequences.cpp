#include "Sequences.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fa4;

static Value clamp(ReferenceBuilder &b, Value value, Value low, Value high) {
  return arith::MinSIOp::create(b, arith::MaxSIOp::create(b, value, low), high);
}

static Value takeRunningMax(ReferenceBuilder &b, Value values) {
  Value own =
      b.generate(b.getSizes(values), b.getIndexType(),
                 [&](ArrayRef<Value> at) { return b.read(values, at); });
  return b.generic(
      {own, b.getCounters(1)}, {{values, {b.getAffineDimExpr(1)}}},
      [&](ValueRange x) -> Value {
        Value earlier = linalg::IndexOp::create(b, 1);
        Value counts = b.isBelow(earlier, linalg::IndexOp::create(b, 0));
        return arith::SelectOp::create(
            b, counts, arith::MaxSIOp::create(b, x[0], x[1]), x[1]);
      });
}

Sequences::Sequences(ReferenceBuilder &b, Value tokens,
                     const IndexOperands &operands)
    : b(b), operands(operands) {
  sizes = b.getSizes(tokens);
  if (!operands.lengths && !operands.offsets)
    return;
  auto getOffset = [&](Value index, Value low) {
    return clamp(b, b.readIndex(operands.offsets, index), low,
                 b.index(sizes[0]));
  };
  if (operands.offsets) {
    Value entries = b.index(b.getSizes(operands.offsets)[0]);
    batch =
        getAsOpFoldResult(b.createOrFold<arith::SubIOp>(entries, b.index(1)));
    starts = b.generate(batch, b.getIndexType(), [&](ArrayRef<Value> at) {
      return getOffset(at[0], b.index(0));
    });
    if (operands.isOrdered)
      starts = takeRunningMax(b, starts);
  } else {
    batch = operands.pageTable ? b.getSizes(operands.pageTable)[0] : sizes[0];
  }

  auto getCapacity = [&](Value sequence) -> Value {
    if (operands.offsets) {
      Value start = b.read(starts, sequence);
      Value next = arith::AddIOp::create(b, sequence, b.index(1));
      return arith::SubIOp::create(b, getOffset(next, start), start);
    }
    Value rows = b.index(sizes[1]);
    if (!operands.pageTable)
      return rows;
    return arith::MulIOp::create(b, rows,
                                 b.index(b.getSizes(operands.pageTable)[1]));
  };
  counts = b.generate(batch, b.getIndexType(), [&](ArrayRef<Value> at) {
    Value capacity = getCapacity(at[0]);
    if (!operands.lengths)
      return capacity;
    Value length = b.readIndex(operands.lengths, at);
    return clamp(b, length, b.index(0), capacity);
  });
}

Value Sequences::getCount(Value sequence) {
  return isPlain() ? b.index(sizes[1]) : b.read(counts, sequence);
}

Value Sequences::getPage(Value sequence, Value position) {
  Value entry = arith::DivUIOp::create(b, position, b.index(sizes[1]));
  return b.readIndex(operands.pageTable, {sequence, entry});
}

Value Sequences::isPresent(Value sequence, Value position) {
  Value isWithin = b.isBelow(position, getCount(sequence));
  if (!operands.pageTable)
    return isWithin;
  Value pages = b.index(sizes[0]);
  return b.onlyIf(
      isWithin, [&] { return b.isBelow(getPage(sequence, position), pages); },
      isWithin);
}

Value Sequences::maximize(ArrayRef<OpFoldResult> shape,
                          function_ref<Value(Value, Value)> body) {
  Value none = b.generate(shape, b.getIndexType(),
                          [&](ArrayRef<Value>) { return b.index(-1); });
  return b.generic(
      {none, b.getCounters(shape.size())},
      {{counts, {b.getAffineDimExpr(shape.size())}}}, [&](ValueRange x) {
        Value sequence = linalg::IndexOp::create(b, shape.size());
        return arith::MaxSIOp::create(b, body(sequence, x[0]), x[1]);
      });
}

Value Sequences::getOwners() {
  return maximize(sizes[0], [&](Value sequence, Value count) -> Value {
    Value token = linalg::IndexOp::create(b, 0);
    Value position = arith::SubIOp::create(b, token, b.read(starts, sequence));
    Value owns = b.isBelow(position, count);
    return arith::SelectOp::create(b, owns, sequence, b.index(-1));
  });
}

Value Sequences::pad(Value tensor, unsigned axis) {
  if (isPlain())
    return tensor;
  SmallVector<OpFoldResult> shape = b.getSizes(tensor);
  if (operands.offsets)
    shape.insert(shape.begin(), batch);
  if (operands.offsets || operands.pageTable) {
    Value longest =
        b.read(maximize({}, [](Value, Value count) { return count; }), {});
    shape[0] = batch;
    shape[axis] = arith::MaxSIOp::create(b, longest, b.index(0)).getResult();
  }

  Type element = getElementTypeOrSelf(tensor);
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(element));
  return b.generate(shape, element, [&](ArrayRef<Value> at) {
    Value sequence = at[0], position = at[axis];
    auto read = [&] {
      SmallVector<Value> from(at);
      if (operands.offsets) {
        from[axis] =
            arith::AddIOp::create(b, b.read(starts, sequence), position);
        from.erase(from.begin());
      } else if (operands.pageTable) {
        from[0] = getPage(sequence, position);
        from[axis] = arith::RemUIOp::create(b, position, b.index(sizes[1]));
      }
      return b.read(tensor, from);
    };
    return b.onlyIf(isPresent(sequence, position), read, zero);
  });
}

Value Sequences::pack(Value padded, unsigned axis, float fill) {
  if (!operands.offsets)
    return padded;
  SmallVector<OpFoldResult> shape = b.getSizes(padded);
  shape[axis] = sizes[0];
  shape.erase(shape.begin());
  Value owners = getOwners();
  Type element = getElementTypeOrSelf(padded);
  Value filler = b.convert(b.f32(fill), element);
  return b.generate(shape, element, [&](ArrayRef<Value> at) {
    Value sequence = b.read(owners, at[axis - 1]);
    auto read = [&] {
      SmallVector<Value> from = {sequence};
      llvm::append_range(from, at);
      from[axis] =
          arith::SubIOp::create(b, from[axis], b.read(starts, sequence));
      return b.read(padded, from);
    };
    return b.onlyIf(b.isBelow(sequence, b.index(batch)), read, filler);
  });
}

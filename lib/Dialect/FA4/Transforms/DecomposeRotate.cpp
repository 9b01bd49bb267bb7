// A rotary embedding, as each channel finding the other of its pair.

#include "Decompositions.h"
#include "ReferenceBuilder.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fa4;

Value fa4::decomposeRotate(RotateOp op) {
  ReferenceBuilder b(op);
  Type element = op.getType().getElementType(), f32 = b.getF32Type();
  Value pairs = b.index(op.getPairs()), two = b.index(2);
  Value apart = op.getInterleaved() ? b.index(1) : pairs;
  Value length = b.index(b.getSizes(op.getCos()).front());

  auto turn = [&](ArrayRef<Value> at, Value position) {
    Value channel = at.back();
    Value pair = op.getInterleaved()
                     ? Value(arith::DivUIOp::create(b, channel, two))
                     : arith::RemUIOp::create(b, channel, pairs);
    Value side = arith::RemUIOp::create(
        b, arith::DivUIOp::create(b, channel, apart), two);
    auto read = [&](Value tensor, ValueRange indices) {
      return b.convert(b.read(tensor, indices), f32);
    };
    SmallVector<Value> of(at);
    of.back() = arith::SubIOp::create(b, channel,
                                      arith::MulIOp::create(b, side, apart));
    Value x = read(op.getSource(), of);
    of.back() = arith::AddIOp::create(b, of.back(), apart);
    Value y = read(op.getSource(), of);
    Value cos = read(op.getCos(), {position, pair});
    Value sin = read(op.getSin(), {position, pair});
    auto times = [&](Value lhs, Value rhs) -> Value {
      return arith::MulFOp::create(b, lhs, rhs);
    };
    Value first = arith::SubFOp::create(b, times(x, cos), times(y, sin));
    Value second = arith::AddFOp::create(b, times(y, cos), times(x, sin));
    Value isFirst = b.isBelow(side, b.index(1));
    return b.convert(arith::SelectOp::create(b, isFirst, first, second),
                     element);
  };
  auto choose = [&](ArrayRef<Value> at) {
    auto ofPair = [&] {
      Value position = b.readIndex(op.getPositions(), at.drop_back(2));
      return b.onlyIf(
          b.isBelow(position, length), [&] { return turn(at, position); },
          b.convert(b.f32(NAN), element));
    };
    return b.onlyIf(b.isBelow(at.back(), b.index(2 * op.getPairs())), ofPair,
                    b.read(op.getSource(), at));
  };
  return b.castShape(b.generate(b.getSizes(op.getSource()), element, choose),
                     op.getType());
}

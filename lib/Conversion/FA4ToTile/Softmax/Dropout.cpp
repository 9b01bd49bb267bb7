#include "Softmax/Dropout.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

Dropout::Dropout(ScalarBuilder &b, Value seedView, FloatAttr p) {
  if (!p || DropoutRate(p).threshold == 0)
    return;
  seed = LoadScalarOp::create(b, seedView, ValueRange());
  rate.emplace(p);
}

Value Dropout::apply(ScalarBuilder &b, Value values, const Place &place) const {
  if (!rate)
    return values;
  auto stream = DropoutStream::of(b, seed, place.batch, place.head);
  Value keep =
      DropoutMaskOp::create(b, getTileType(values).clone(b.getI1Type()),
                            place.rows, place.firstColumn, stream.philoxKey,
                            stream.salt, rate->threshold, place.rowsAreKeys);
  return arith::SelectOp::create(
      b, keep, values, BroadcastOp::create(b, values.getType(), b.f32(0)));
}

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

Value Dropout::apply(ScalarBuilder &b, Value weights, const Place &place,
                     bool negates) const {
  if (!rate)
    return weights;
  auto stream = DropoutStream::of(b, seed, place.batch, place.head);
  return DropoutOp::create(b, weights, place.rows, place.firstColumn,
                           stream.philoxKey, stream.salt, rate->threshold,
                           place.rowsAreKeys, negates);
}

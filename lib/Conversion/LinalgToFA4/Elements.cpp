#include "Elements.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::raising;

static ArrayRef<int64_t> getShape(Value tensor) {
  return cast<RankedTensorType>(tensor.getType()).getShape();
}

static bool isOrdinary(Value tensor) {
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  return type && !type.getEncoding() && !llvm::is_contained(type.getShape(), 0);
}

/// Whether each axis of each operand is either one whole loop, or of size 1.
static bool hasPlainMaps(linalg::LinalgOp op) {
  return llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
    if (!isa<ShapedType>(operand.get().getType()))
      return true;
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (!isOrdinary(operand.get()))
      return false;
    SmallVector<AffineExpr> loops;
    for (auto [index, size] :
         llvm::zip(map.getResults(), getShape(operand.get()))) {
      if (index == 0 && size == 1)
        continue;
      if (!isa<AffineDimExpr>(index) || llvm::is_contained(loops, index))
        return false;
      loops.push_back(index);
    }
    return true;
  });
}

const Index *Element::getCounter() const {
  if (auto index = dyn_cast_if_present<linalg::IndexOp>(getOp());
      index && frame)
    return &frame->loops[index.getDim()];
  auto argument = dyn_cast_if_present<BlockArgument>(scalar);
  return argument && frame && !frame->op
             ? &frame->loops[argument.getArgNumber()]
             : nullptr;
}

Frame *Reader::enter(OpResult result, ArrayRef<Index> at) {
  if (auto generate = dyn_cast<tensor::GenerateOp>(result.getOwner()))
    return &frames.emplace_back(
        Frame{nullptr, &generate.getBody().front(), llvm::to_vector(at)});
  auto op = dyn_cast<linalg::LinalgOp>(result.getOwner());
  if (!op || !hasPlainMaps(op))
    return nullptr;
  Frame &frame = frames.emplace_back(
      Frame{op, op.getBlock(), SmallVector<Index>(op.getNumLoops())});
  // A parallel loop that the result lacked would overwrite it, and a reduction
  // that it had would reduce nothing.
  SmallVector<utils::IteratorType> kinds(op.getNumLoops(),
                                         utils::IteratorType::reduction);
  for (auto [expression, index] :
       llvm::zip(op.getIndexingMapMatchingResult(result).getResults(), at)) {
    if (auto loop = dyn_cast<AffineDimExpr>(expression)) {
      frame.loops[loop.getPosition()] = index;
      kinds[loop.getPosition()] = utils::IteratorType::parallel;
    }
  }
  return kinds == op.getIteratorTypesArray() ? &frame : nullptr;
}

static bool reduces(Frame *frame) {
  return frame->op && frame->op.getNumReductionLoops() > 0;
}

static Value getYielded(Frame *frame, Value result) {
  return frame->body->getTerminator()->getOperand(
      cast<OpResult>(result).getResultNumber());
}

/// Where the sizes up to two axes have one product, the reshape falls apart.
std::optional<SmallVector<Index>>
Reader::undoReshape(Value result, Value source, ArrayRef<Index> at) {
  ArrayRef<int64_t> shape = getShape(source);
  if (llvm::count_if(shape, ShapedType::isDynamic) <= 1)
    return digits.split(join(at), shape);
  SmallVector<Polynomial> products = {1};
  for (int64_t axis : llvm::seq<int64_t>(shape.size()))
    products.push_back(products.back() * sizes.get({source, axis}));

  SmallVector<Index> parts;
  Polynomial product = 1;
  Index group;
  for (auto [axis, index] : llvm::enumerate(at)) {
    product = product * sizes.get({result, static_cast<int64_t>(axis)});
    group.append(index);
    size_t end = axis + 1 == at.size()
                     ? shape.size()
                     : llvm::find(llvm::drop_begin(products, parts.size() + 1),
                                  product) -
                           products.begin();
    if (end > shape.size() || (end == parts.size() && group.empty()))
      continue;
    auto own = digits.split(std::exchange(group, {}),
                            shape.slice(parts.size(), end - parts.size()));
    if (!own)
      return std::nullopt;
    parts.append(*own);
  }
  return parts;
}

/// If `index` is `size == 1 ? 0 : counter`, gives those two.
static std::pair<Value, Value> matchDynamicBroadcast(Value index) {
  auto select = index.getDefiningOp<arith::SelectOp>();
  auto test =
      select ? select.getCondition().getDefiningOp<arith::CmpIOp>() : nullptr;
  if (!test || test.getPredicate() != arith::CmpIPredicate::eq ||
      !matchPattern(test.getRhs(), m_One()) ||
      !matchPattern(select.getTrueValue(), m_Zero()))
    return {nullptr, index};
  return {test.getLhs(), select.getFalseValue()};
}

/// torch-mlir broadcasts dynamic shapes with a `tensor.extract` at the
/// counters.
std::optional<Element> Reader::followCopy(const Element &x, OpResult result) {
  auto extract = dyn_cast_if_present<tensor::ExtractOp>(x.getOp());
  if (!extract || !x.frame || !x.frame->op || !isOrdinary(extract.getTensor()))
    return std::nullopt;
  AffineMap map = x.frame->op.getIndexingMapMatchingResult(result);
  SmallVector<Index> at;
  decltype(assumed) needed;
  llvm::SmallBitVector isUsed(map.getNumDims());
  for (auto [axis, index] : llvm::enumerate(extract.getIndices())) {
    TensorAxis own{extract.getTensor(), static_cast<int64_t>(axis)};
    if (getShape(own.tensor)[axis] == 1 && matchPattern(index, m_Zero())) {
      at.emplace_back();
      continue;
    }
    auto [size, position] = matchDynamicBroadcast(index);
    auto counter = position.getDefiningOp<linalg::IndexOp>();
    if (!counter || counter->getBlock() != x.frame->body ||
        isUsed[counter.getDim()] || (size && sizes.get(size) != sizes.get(own)))
      return std::nullopt;
    isUsed.set(counter.getDim());
    TensorAxis loop{result, *map.getResultPosition(getAffineDimExpr(
                                counter.getDim(), map.getContext()))};
    if (sizes.get(own) != sizes.get(loop)) {
      if (!size || sizes.get(own) == 1)
        return std::nullopt;
      needed.emplace_back(own, loop);
    }
    at.push_back(x.frame->loops[counter.getDim()]);
  }
  assumed.append(needed);
  return read(extract.getTensor(), at);
}

Element Reader::read(Value tensor, SmallVector<Index> at) {
  for (auto [index, size] : llvm::zip(at, getShape(tensor)))
    if (Index own = flatten(index); own.size() == 1 &&
                                    ShapedType::isStatic(size) &&
                                    ShapedType::isDynamic(own[0]->size))
      own[0]->size = size;
  Element stored{tensor, at, nullptr, nullptr};
  Operation *op = tensor.getDefiningOp();
  if (!op || ++steps > kMaxSteps)
    return stored;

  if (auto cast = dyn_cast<tensor::CastOp>(op))
    return isOrdinary(cast.getSource()) ? read(cast.getSource(), at) : stored;
  if (auto reshape = dyn_cast<tensor::ReshapeOp>(op)) {
    Value source = reshape.getSource();
    auto parts =
        isOrdinary(source) ? undoReshape(tensor, source, at) : std::nullopt;
    return parts && llvm::all_of(*parts, hasStaticWeights)
               ? read(source, *parts)
               : stored;
  }
  SmallVector<Index> earlier;
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op)) {
    for (const ReassociationIndices &group : expand.getReassociationIndices())
      earlier.push_back(join(ArrayRef(at).slice(group.front(), group.size())));
    // Such an axis could not be expanded again from its type alone.
    return llvm::all_of(earlier, hasStaticWeights)
               ? read(expand.getSrc(), earlier)
               : stored;
  }
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op)) {
    ArrayRef<int64_t> shape = getShape(collapse.getSrc());
    for (auto [index, group] :
         llvm::zip(at, collapse.getReassociationIndices())) {
      auto parts =
          digits.split(index, shape.slice(group.front(), group.size()));
      if (!parts)
        return stored;
      earlier.append(*parts);
    }
    earlier.resize(shape.size());
    return read(collapse.getSrc(), earlier);
  }

  Frame *frame = enter(cast<OpResult>(tensor), at);
  if (!frame || reduces(frame))
    return stored;
  Element source = follow(getYielded(frame, tensor), frame);
  if (!source.tensor)
    source = followCopy(source, cast<OpResult>(tensor)).value_or(source);
  return source.tensor ? source
                       : Element{tensor, at, source.scalar, source.frame};
}

Element Reader::follow(Value scalar, Frame *frame) {
  ++steps;
  if (!frame || scalar.getParentBlock() != frame->body)
    return {nullptr, {}, scalar, nullptr};
  auto argument = dyn_cast<BlockArgument>(scalar);
  OpOperand *operand = argument && frame->op
                           ? frame->op.getMatchingOpOperand(argument)
                           : nullptr;
  if (!operand || (frame->op.isDpsInit(operand) && reduces(frame)))
    return {nullptr, {}, scalar, frame};
  if (!isa<ShapedType>(operand->get().getType()))
    return follow(operand->get(), nullptr);
  auto at = llvm::map_to_vector(
      frame->op.getMatchingIndexingMap(operand).getResults(),
      [&](AffineExpr x) {
        auto loop = dyn_cast<AffineDimExpr>(x);
        return loop ? frame->loops[loop.getPosition()] : Index();
      });
  return read(operand->get(), at);
}

Element Reader::getOperand(const Element &x, unsigned number) {
  return follow(x.getOp()->getOperand(number), x.frame);
}

Element Reader::skipCasts(Element x) {
  while (x.is<arith::ExtFOp, arith::TruncFOp>() &&
         x.getType().getIntOrFloatBitWidth() >= 16)
    x = getOperand(x, 0);
  return x;
}

std::optional<Reduction> Reader::getReduction(const Element &x,
                                              const Index *over) {
  auto result = x.scalar ? nullptr : dyn_cast<OpResult>(x.tensor);
  Frame *frame = result ? enter(result, x.at) : nullptr;
  if (!frame || !reduces(frame))
    return std::nullopt;
  OpOperand *init = frame->op.getDpsInitOperand(result.getResultNumber());
  Value running = frame->op.getMatchingBlockArgument(init);
  Operation *combiner = getYielded(frame, result).getDefiningOp();
  if (!combiner || combiner->getNumOperands() != 2 ||
      !llvm::is_contained(combiner->getOperands(), running))
    return std::nullopt;

  SmallVector<unsigned> reduced;
  frame->op.getReductionDims(reduced);
  SmallVector<int64_t> ranges = frame->op.getStaticLoopRanges();
  auto sizes =
      llvm::map_to_vector(reduced, [&](unsigned loop) { return ranges[loop]; });
  std::optional<SmallVector<Index>> indices =
      over ? digits.split(*over, sizes)
           : llvm::map_to_vector(
                 sizes, [&](int64_t size) { return digits.count(size); });
  if (!indices)
    return std::nullopt;
  for (auto [loop, index, size] : llvm::zip(reduced, *indices, sizes)) {
    if (failed(verifyCompatibleDims({size, getSize(index)})))
      return std::nullopt;
    frame->loops[loop] = index;
  }
  Value term = combiner->getOperand(combiner->getOperand(0) == running ? 1 : 0);
  return Reduction{combiner, read(init->get(), x.at), follow(term, frame),
                   join(*indices)};
}

std::optional<Reduction> Reader::getSum(const Element &x, const Index *over) {
  std::optional<Reduction> sum = getReduction(x, over);
  if (sum && isa<arith::AddFOp>(sum->combiner) && isZero(sum->start))
    return sum;
  return std::nullopt;
}

TypedAttr raising::fold(Operation *op, ArrayRef<Attribute> operands) {
  if (op->getNumResults() != 1 || op->getNumRegions() > 0 ||
      llvm::is_contained(operands, Attribute()))
    return nullptr;
  // Upstream folds only what loses nothing.
  if (auto round = dyn_cast<arith::TruncFOp>(op);
      round && !round.getRoundingmode())
    if (auto wide = dyn_cast<FloatAttr>(operands[0]))
      return FloatAttr::get(round.getType(), wide.getValueAsDouble());
  // Folding may change an op in place.
  OwningOpRef<Operation *> copy = op->clone();
  SmallVector<OpFoldResult> results;
  if (failed(copy->fold(operands, results)) || results.empty())
    return nullptr;
  Attribute result = dyn_cast<Attribute>(results[0]);
  for (auto [operand, value] : llvm::zip(op->getOperands(), operands))
    if (OpFoldResult(operand) == results[0])
      result = value;
  return isa_and_nonnull<FloatAttr, IntegerAttr>(result)
             ? cast<TypedAttr>(result)
             : nullptr;
}

TypedAttr Reader::getConstant(const Element &x) {
  if (SplatElementsAttr splat;
      !x.scalar && matchPattern(x.tensor, m_Constant(&splat)))
    return dyn_cast<TypedAttr>(splat.getSplatValue<Attribute>());
  Operation *op = x.getOp();
  if (!op || isExhausted() || isa<linalg::IndexOp>(op))
    return nullptr;
  SmallVector<Attribute> operands;
  for (unsigned number : llvm::seq(op->getNumOperands())) {
    operands.push_back(getConstant(getOperand(x, number)));
    if (!operands.back())
      return nullptr;
  }
  return fold(op, operands);
}

std::optional<double> Reader::getFloat(const Element &x) {
  if (auto constant = dyn_cast_if_present<FloatAttr>(getConstant(x)))
    return constant.getValueAsDouble();
  return std::nullopt;
}

bool Reader::isZero(const Element &x) {
  // The first step of an online softmax rescales the zeros that it starts from.
  return getFloat(x) == 0 ||
         (x.is<arith::MulFOp>() &&
          (getFloat(getOperand(x, 0)) == 0 || getFloat(getOperand(x, 1)) == 0));
}

bool Reader::isEqual(const Element &x, const Element &y) {
  if (x.tensor && x.tensor == y.tensor)
    return isSame(x.at, y.at);
  if (x.scalar && x.scalar == y.scalar)
    return !x.frame || isSame(x.frame->loops, y.frame->loops);
  Operation *a = x.getOp(), *b = y.getOp();
  if (!a || !b || isExhausted() || a->getName() != b->getName() ||
      a->getAttrDictionary() != b->getAttrDictionary() ||
      x.getType() != y.getType() ||
      a->getNumOperands() != b->getNumOperands() || a->getNumResults() != 1 ||
      a->getNumRegions() > 0 || !isMemoryEffectFree(a))
    return false;
  if (isa<linalg::IndexOp>(a))
    return x.frame && y.frame && isSame(*x.getCounter(), *y.getCounter());
  return llvm::all_of(llvm::seq(a->getNumOperands()), [&](unsigned number) {
    return isEqual(getOperand(x, number), getOperand(y, number));
  });
}

bool Reader::dependsOn(const Element &x, const Index &index) {
  if (x.tensor)
    return !intersect(join(x.at), index).empty();
  if (!x.frame)
    return false;
  Operation *op = x.getOp();
  if (!op || isExhausted() || op->getNumRegions() > 0 ||
      isa<linalg::IndexOp>(op) || !isMemoryEffectFree(op))
    return true;
  return llvm::any_of(llvm::seq(op->getNumOperands()), [&](unsigned number) {
    return dependsOn(getOperand(x, number), index);
  });
}

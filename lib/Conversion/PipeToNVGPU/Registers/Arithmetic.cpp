// Elementwise arithmetic and row reductions.

#include "Emitter/Emitter.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

using ElementFn = function_ref<Value(ArrayRef<Value> operands)>;

static Registers mapElements(ArrayRef<Registers> operands, ElementFn function) {
  return llvm::map_to_vector(llvm::seq(operands.front().size()), [&](size_t i) {
    return function(llvm::map_to_vector(
        operands, [&](const Registers &r) { return r[i]; }));
  });
}

/// Like `mapElements`, but on f32x2 vectors where the chip has them.
static Registers mapPairs(Emitter &e, ArrayRef<Registers> operands,
                          ElementFn function) {
  size_t size = operands.front().size();
  if (!e.chip.hasPackedF32 || size % 2 != 0)
    return mapElements(operands, function);
  // Broadcast operands repeat the same pair.
  DenseMap<std::pair<Value, Value>, Value> pairs;
  Registers results;
  for (size_t i = 0; i < size; i += 2) {
    auto vectors = llvm::map_to_vector(operands, [&](const Registers &r) {
      Value &pair = pairs[{r[i], r[i + 1]}];
      return pair ? pair : pair = e.makeVector({r[i], r[i + 1]});
    });
    llvm::append_range(results, e.splitVector(function(vectors)));
  }
  return results;
}

template <typename Op>
static Registers applyPacked(Emitter &e, ArrayRef<Registers> operands) {
  return mapPairs(e, operands, [&](ArrayRef<Value> x) -> Value {
    return Op::create(e, x.front().getType(), x);
  });
}

static SmallVector<Registers> getOperands(Emitter &e, Operation *op) {
  return llvm::map_to_vector(op->getOperands(),
                             [&](Value v) { return e.get(v); });
}

static LogicalResult verifyUnpacked(Operation *op) {
  for (Value value :
       llvm::concat<Value>(llvm::to_vector(op->getOperands()),
                           llvm::to_vector_of<Value>(op->getResults())))
    if (!tile::isTile(value) || Fragment(value).isPacked)
      return op->emitOpError("can be lowered only on tiles of 32-bit elements "
                             "and row vectors of i1, got ")
             << value.getType();
  return success();
}

template <typename Op>
static LogicalResult lowerElementwise(Emitter &e, Op op) {
  if (failed(verifyUnpacked(op)))
    return failure();
  Type element = getElementTypeOrSelf(op.getType());
  e.set(op, mapElements(getOperands(e, op), [&](ArrayRef<Value> x) -> Value {
          return Op::create(e, element, x, op->getAttrs());
        }));
  return success();
}

/// For an op that has an f32x2 form.
template <typename Op, typename Lowered = Op>
static LogicalResult lowerPacked(Emitter &e, Op op) {
  if (failed(verifyUnpacked(op)))
    return failure();
  e.set(op, applyPacked<Lowered>(e, getOperands(e, op)));
  return success();
}

static LogicalResult lowerToIntrinsic(Emitter &e, Operation *op,
                                      StringRef name) {
  if (failed(verifyUnpacked(op)))
    return failure();
  e.set(op->getResult(0),
        mapElements(getOperands(e, op), [&](ArrayRef<Value> x) {
          return e.callIntrinsic(name, e.getF32Type(), x);
        }));
  return success();
}

static LogicalResult lowerAbs(Emitter &e, math::AbsFOp op) {
  return lowerToIntrinsic(e, op, "llvm.fabs");
}

static LogicalResult lowerCeil(Emitter &e, math::CeilOp op) {
  return lowerToIntrinsic(e, op, "llvm.ceil");
}

template <typename Op>
static LogicalResult lowerApproximate(Emitter &e, Op op) {
  if (failed(verifyUnpacked(op)))
    return failure();
  e.set(op, mapElements(getOperands(e, op), [&](ArrayRef<Value> x) {
          return approximate(e, op, x);
        }));
  return success();
}

// This is within 2 ulp.
static LogicalResult lowerDivide(Emitter &e, arith::DivFOp op) {
  return lowerToIntrinsic(e, op, "llvm.nvvm.div.full");
}

/// Packed elements are combined a word at a time.
template <typename Op>
static void lowerBitwise(Emitter &e, Op op) {
  e.set(op, mapElements(getOperands(e, op), [&](ArrayRef<Value> x) -> Value {
          return Op::create(e, x[0], x[1]);
        }));
}

static void lowerScaleRows(Emitter &e, tile::ScaleRowsOp op) {
  Registers factors;
  for (Value factor : e.getRowValues(op.getFactors(), Fragment(op)))
    factors.append(Fragment(op).columns, factor);
  Registers source = e.get(op.getSource());
  e.set(op, op.getAddend() ? applyPacked<LLVM::FMAOp>(
                                 e, {source, factors, e.get(op.getAddend())})
                           : applyPacked<arith::MulFOp>(e, {source, factors}));
}

static LogicalResult lowerConvert(Emitter &e, tile::ConvertOp op) {
  Fragment from(op.getSource()), to(op);
  if (int64_t perWord = 32 / std::min(from.bits, to.bits);
      to.packedRun % perWord != 0)
    return op.emitOpError("needs a multiple of ") << perWord << " columns";
  if (to.bits == 8)
    return e.set(op, packFp8(e, e.get(op.getSource()),
                             op.getType().getElementType())),
           success();
  if (to.bits == 32) {
    Registers values;
    for (Value word : e.get(op.getSource()))
      llvm::append_range(values,
                         unpackPair(e, word, from.type.getElementType()));
    return e.set(op, values), success();
  }
  // The conversion can take a maximum with zero itself.
  auto maximum = op.getSource().getDefiningOp<arith::MaximumFOp>();
  bool rectifies = maximum && tile::isZeros(maximum.getRhs());
  Registers source = e.get(rectifies ? maximum.getLhs() : op.getSource()),
            words;
  for (size_t i = 0; i < source.size(); i += 2)
    words.push_back(packPair(e, source[i], source[i + 1],
                             to.type.getElementType(), rectifies));
  e.set(op, words);
  return success();
}

static Value addRoundingDown(Emitter &e, ArrayRef<Value> x) {
  Type type = x.front().getType();
  if (type.isF32())
    return e.callIntrinsic("llvm.nvvm.add.rm.f", type, x);
  Type i64 = e.getI64Type();
  Registers sum = e.inlineAsm("add.rm.f32x2 $0, $1, $2;", "=l,l,l", i64,
                              {e.bitcast(x[0], i64), e.bitcast(x[1], i64)},
                              /*pinned=*/false);
  return e.bitcast(sum.front(), type);
}

static void lowerExp2Polynomial(Emitter &e, tile::Exp2PolynomialOp op) {
  Registers x = e.get(op.getSource());
  auto all = [&](double value) { return Registers(x.size(), e.f32(value)); };
  x = mapElements({x, all(-127.0)}, [&](ArrayRef<Value> v) -> Value {
    return arith::MaximumFOp::create(e, v[0], v[1]);
  });

  // Adding 1.5 * 2^23 leaves floor(x) in the low bits.
  Registers magic = all(0x1.8p23);
  Registers shifted = mapPairs(
      e, {x, magic}, [&](ArrayRef<Value> v) { return addRoundingDown(e, v); });
  Registers fraction = applyPacked<arith::SubFOp>(
      e, {x, applyPacked<arith::SubFOp>(e, {shifted, magic})});

  ArrayRef<float> coefficients = op.getCoefficients();
  Registers power = all(coefficients.back());
  for (float coefficient : llvm::reverse(coefficients.drop_back()))
    power = applyPacked<LLVM::FMAOp>(e, {power, fraction, all(coefficient)});
  power = applyPacked<LLVM::FMAOp>(e, {power, fraction, all(1.0)});

  e.set(op, mapElements({shifted, power}, [&](ArrayRef<Value> v) {
          // This adds to the exponent. LLVM would shift a pair as 64 bits, and
          // mask it.
          return e
              .inlineAsm("mad.lo.s32 $0, $1, 0x800000, $2;", "=f,f,f",
                         e.getF32Type(), v,
                         /*pinned=*/false)
              .front();
        }));
}

static Registers combine(Emitter &e, tile::ReduceKind kind,
                         const Registers &lhs, const Registers &rhs) {
  if (kind == tile::ReduceKind::Add)
    return applyPacked<arith::AddFOp>(e, {lhs, rhs});
  return mapElements({lhs, rhs}, [&](ArrayRef<Value> x) -> Value {
    if (kind == tile::ReduceKind::MaxOrNan)
      return arith::MaximumFOp::create(e, x[0], x[1]);
    return arith::MaxNumFOp::create(e, x[0], x[1]);
  });
}

Registers pipe::fold(Emitter &e, tile::ReduceKind kind, ArrayRef<Value> values,
                     int64_t width) {
  Registers partial(values.take_front(width));
  for (size_t i = width; i < values.size(); i += width)
    partial = combine(e, kind, partial, Registers(values.slice(i, width)));
  return partial;
}

static Registers combineLanes(Emitter &e, tile::ReduceKind kind,
                              const Registers &own, int64_t distance) {
  return combine(e, kind, own, llvm::map_to_vector(own, [&](Value value) {
                   return e.shuffle(value, distance, NVVM::ShflKind::bfly);
                 }));
}

/// Barrier 0 belongs to the whole CTA.
static Value getRoleBarrier(Emitter &e) {
  return e.i32(1 + e.role.getFirstWarp() / kWarpsPerGroup);
}

static void syncRole(Emitter &e) {
  NVVM::BarrierOp::create(
      e, Type(), getRoleBarrier(e), e.i32(kWarpGroupThreads),
      /*reductionOp=*/nullptr, /*reductionPredicate=*/nullptr);
}

/// There is a value for each of the fragment's rows.
static Registers combineWarps(Emitter &e, tile::ReduceKind kind,
                              const Fragment &fragment,
                              const Registers &values) {
  int64_t warps = fragment.layout.getColumnWarps();
  auto locate = [&](size_t row, ScalarBuilder::Int warp) {
    Value own = e.add(e.getFirstRow(fragment),
                      fragment.getRowOffset(static_cast<int64_t>(row)));
    return e.getSharedPointer(e.add(e.mul(e.add(e.mul(own, warps), warp), 4),
                                    getExchangeOffset(e.role)));
  };
  e.buildIf(fragment.isAcross()
                ? e.less(e.lane, 4)
                : e.equal(e.rem(e.lane, fragment.threadsPerRow), 0),
            [&] {
              for (auto [row, value] : llvm::enumerate(values))
                LLVM::StoreOp::create(e, value, locate(row, e.columnWarp));
            });
  syncRole(e);
  Registers results;
  for (size_t row : llvm::seq(values.size())) {
    Value all = LLVM::LoadOp::create(e, VectorType::get(warps, e.getF32Type()),
                                     locate(row, 0), 4 * warps);
    llvm::append_range(results, fold(e, kind, e.splitVector(all), 1));
  }
  syncRole(e);
  return results;
}

Registers pipe::combineRowLanes(Emitter &e, tile::ReduceKind kind,
                                const Fragment &fragment, Registers values) {
  int64_t step = fragment.isAcross() ? 4 : 1;
  for (int64_t distance = 1; distance < fragment.threadsPerRow; distance *= 2)
    values = combineLanes(e, kind, values, step * distance);
  return fragment.isShared() ? combineWarps(e, kind, fragment, values) : values;
}

Value pipe::inAnyRow(Emitter &e, const Fragment &fragment, Value condition) {
  if (!fragment.isShared())
    return e.inAnyLane(condition);
  return e
      .inlineAsm("bar.red.or.pred $0, $1, $2, $3;", "=b,n,n,b", e.getI1Type(),
                 {getRoleBarrier(e), e.i32(kWarpGroupThreads), condition},
                 /*pinned=*/true)
      .front();
}

static void lowerReduceRows(Emitter &e, tile::ReduceRowsOp op) {
  Registers values = e.get(op.getSource());
  for (int64_t distance = 1; distance < kWarpThreads; distance *= 2)
    values = e.buildIfElse(
        e.less(distance, e.scalar(op.getCount())),
        [&] { return combineLanes(e, op.getKind(), values, distance); },
        [&] { return values; });
  e.set(op, values);
}

static void lowerReduce(Emitter &e, tile::ReduceOp op) {
  // A load may have given it.
  if (e.isLowered(op))
    return;
  Fragment source(op.getSource());
  Registers registers = e.get(op.getSource()), results;
  bool isPartial = op.getType().getRank() == 2;
  int64_t perGroup = tile::kColumnGroup / source.threadsPerRow;
  for (int64_t row : llvm::seq(source.rows)) {
    Registers partial =
        fold(e, op.getKind(), source.getRow(registers, row),
             isPartial ? perGroup : std::min<int64_t>(perGroup, 4));
    llvm::append_range(results,
                       isPartial ? partial : fold(e, op.getKind(), partial, 1));
  }
  if (!isPartial && !isCombinedByUser(op))
    results = combineRowLanes(e, op.getKind(), source, results);
  // Sunk towards its use, a reduction would keep the whole tile in registers.
  e.set(op, isPartial ? e.pin(results) : results);
}

template <typename... Ops>
static void addElementwise(Patterns &patterns) {
  (patterns.add(lowerElementwise<Ops>), ...);
}

void pipe::populateArithmeticPatterns(Patterns &patterns) {
  addElementwise<arith::NegFOp, arith::MaxNumFOp, arith::MinNumFOp,
                 arith::MaximumFOp, arith::MinimumFOp, arith::CmpFOp,
                 arith::CmpIOp, arith::AddIOp, arith::SubIOp, arith::MulIOp,
                 arith::MinSIOp, arith::MaxSIOp, arith::SelectOp,
                 arith::DivUIOp, arith::RemUIOp, arith::SIToFPOp>(patterns);
  patterns.add(lowerPacked<arith::AddFOp>);
  patterns.add(lowerPacked<arith::SubFOp>);
  patterns.add(lowerPacked<arith::MulFOp>);
  patterns.add(lowerPacked<math::FmaOp, LLVM::FMAOp>);
  patterns.add(lowerAbs);
  patterns.add(lowerCeil);
  patterns.add(lowerApproximate<math::Exp2Op>);
  patterns.add(lowerApproximate<math::Log2Op>);
  patterns.add(lowerDivide);
  patterns.add(lowerBitwise<arith::AndIOp>);
  patterns.add(lowerBitwise<arith::OrIOp>);
  patterns.add(lowerScaleRows);
  patterns.add(lowerConvert);
  patterns.add(lowerExp2Polynomial);
  patterns.add(lowerReduce);
  patterns.add(lowerReduceRows);
}

#include "Emitter/Emitter.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/ScopeExit.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

constexpr int64_t kTensorMapBytes = 128, kTensorMapAlignment = 64;

Emitter::Emitter(const Chip &chip, LLVM::LLVMFuncOp function,
                 SymbolTable &symbols)
    : ScalarBuilder(function.getLoc(), function.getContext()), chip(chip),
      function(function), symbols(symbols) {
  setInsertionPointToStart(function.addEntryBlock(*this));
  thread = NVVM::ThreadIdXOp::create(*this, getI32Type());
  lane = rem(thread, kWarpThreads);
  // The shuffle tells ptxas that the whole warp has the same value.
  warp = shuffle(div(thread, kWarpThreads), 0, NVVM::ShflKind::idx);
  declareSharedMemory();
}

void Emitter::enterRole(RoleOp newRole, Patterns rolePatterns) {
  role = newRole;
  patterns = std::move(rolePatterns);
  isRoleRepeated = contains<tile::WarpItemOp>(role);
  warpInRole = isRoleRepeated ? i32(0) : sub(warp, role.getFirstWarp());
  bool isGrid = role.getColumnWarps() > 1;
  rowWarp = isGrid ? rem(warpInRole, role.getRowWarps()) : warpInRole;
  columnWarp = isGrid ? div(warpInRole, role.getRowWarps()) : i32(0);
  // Given one address for all roles, ptxas is apt to spill it.
  declareSharedMemory();
}

void Emitter::declareSharedMemory() {
  // Every external array of size zero is the start of dynamic shared memory.
  OpBuilder b(context);
  auto type = MemRefType::get(0, getI8Type(), AffineMap(),
                              getI64IntegerAttr(kSharedSpace));
  auto global = memref::GlobalOp::create(
      b, function.getLoc(), "fa4_shared", getStringAttr("public"), type,
      /*initial_value=*/nullptr, /*constant=*/false, getI64IntegerAttr(1024));
  symbols.insert(global, function->getIterator());

  sharedBuffer = memref::GetGlobalOp::create(*this, type, global.getSymName());
  sharedAddress = arith::IndexCastOp::create(
      *this, getI32Type(),
      memref::ExtractAlignedPointerAsIndexOp::create(*this, sharedBuffer));
  sharedPointer = LLVM::IntToPtrOp::create(
      *this, LLVM::LLVMPointerType::get(context, kSharedSpace), sharedAddress);
}

/// Whether one lane of an issuer runs `op`. All its lanes take part in
/// cp.async.
static bool isElected(Operation *op) {
  if (auto commit = dyn_cast<CommitOp>(op))
    return llvm::none_of(Channel::ofSlot(commit.getSlot()).getUsers(),
                         isCpAsync);
  return isa<CopyInOp, CopyOutOp, MmaOp, ReleaseOp, ClaimOp, AwaitCounterOp,
             SetCounterOp>(op) &&
         !isCpAsync(op);
}

LogicalResult Emitter::lower(Operation *op) {
  llvm::scope_exit restore([this, outer = getLoc()] { setLoc(outer); });
  setLoc(op->getLoc());
  bool onScalars = isa_and_nonnull<arith::ArithDialect>(op->getDialect()) &&
                   !tile::touchesTiles(op);
  if (onScalars) {
    IRMapping operands;
    for (Value operand : op->getOperands())
      operands.map(operand, scalar(operand));
    Operation *copy = clone(*op, operands);
    for (auto [from, to] : llvm::zip(op->getResults(), copy->getResults()))
      set(from, {to});
    return success();
  }

  const Patterns::Pattern *pattern = patterns.lookup(op);
  if (!pattern)
    return op->emitOpError("cannot be lowered for ") << chip.name;
  if (!role.isIssuer() || !isElected(op))
    return (*pattern)(*this, op);
  LogicalResult status = success();
  buildElected([&] { status = (*pattern)(*this, op); });
  return status;
}

LogicalResult Emitter::lower(Block &block) {
  InsertionGuard guard(*this);
  for (Operation &op : block)
    if (!op.hasTrait<OpTrait::IsTerminator>() && failed(lower(&op)))
      return failure();
  return success();
}

Value Emitter::getParam(host::ParamKind kind, Value view, int64_t axis,
                        ArrayRef<int64_t> box, int64_t swizzle) {
  int64_t operand = view ? cast<BlockArgument>(view).getArgNumber() : 0;
  auto param = host::ParamAttr::get(context, kind, operand, axis, box, swizzle);
  if (auto *found = llvm::find(params, param); found != params.end())
    return function.getArgument(found - params.begin());

  Type type = getI32Type();
  NamedAttrList attrs;
  if (kind == host::ParamKind::TensorMap ||
      kind == host::ParamKind::RaggedMap) {
    type = LLVM::LLVMPointerType::get(context);
    attrs.set("llvm.byval", TypeAttr::get(LLVM::LLVMArrayType::get(
                                getI8Type(), kTensorMapBytes)));
    attrs.set("llvm.align", getI64IntegerAttr(kTensorMapAlignment));
    attrs.set("nvvm.grid_constant", getUnitAttr());
  } else if (kind == host::ParamKind::Pointer ||
             kind == host::ParamKind::Rows ||
             kind == host::ParamKind::Counter) {
    type = LLVM::LLVMPointerType::get(context, kGlobalSpace);
  } else if (kind == host::ParamKind::Stride) {
    type = getI64Type();
  }
  params.push_back(param);
  Block &entry = function.front();
  BlockArgument argument = entry.addArgument(type, function.getLoc());
  function.setFunctionType(
      LLVM::LLVMFunctionType::get(function.getFunctionType().getReturnType(),
                                  llvm::to_vector(entry.getArgumentTypes())));
  paramAttrs.push_back(attrs.getDictionary(context));
  function.setAllArgAttrs(paramAttrs);
  return argument;
}

Value Emitter::getExtent(Value view, int64_t axis) {
  int64_t extent = tile::getViewType(view).getShape()[axis];
  if (ShapedType::isStatic(extent))
    return i32(extent);
  return getParam(host::ParamKind::Extent, view, axis);
}

Value Emitter::getFirstRow(const Fragment &fragment) {
  if (!fragment.isSpread() && role.getColumnWarps() > 1)
    return add(mul(rowWarp, kWarpThreads), lane);
  if (!fragment.isSpread())
    return isRoleRepeated ? lane
                          : sub(thread, role.getFirstWarp() * kWarpThreads);
  if (fragment.isAcross())
    return mul(rem(lane, 4), 2);
  Value warpRow = mul(rowWarp, 8 * fragment.rows);
  return add(warpRow, div(lane, 4));
}

Value Emitter::getWarpColumn(const Fragment &fragment) {
  return mul(columnWarp, fragment.warpStride);
}

Value Emitter::getFirstColumn(const Fragment &fragment) {
  if (!fragment.isSpread())
    return getWarpColumn(fragment);
  Value turn = fragment.isAcross() ? div(lane, 4) : rem(lane, 4);
  Value inWarp =
      mul(div(turn, fragment.layout.getSharing()), fragment.layout.getRun());
  return add(inWarp, getWarpColumn(fragment));
}

Registers Emitter::getRowValues(Value vector, const Fragment &fragment) {
  Registers values = get(vector);
  if (!fragment.isAcross() || fragment.isTransposed())
    return values;
  return llvm::map_to_vector(llvm::seq(fragment.rows), [&](int64_t row) {
    Value owner = mul(add(getFirstRow(fragment), row % 2), 4);
    return shuffle(values[row / 2], owner, NVVM::ShflKind::idx);
  });
}

Value Emitter::getSlotOffset(Value slot) {
  Channel channel = Channel::ofSlot(slot);
  RingOp ring = channel.getRing();
  Value use =
      add(mul(scalar(slot), channel.getSlotStride()), channel.getFirstSlot());
  Value index = rem(use, static_cast<int64_t>(ring.getDepth()));
  return add(mul(index, ring.getSlotSize()),
             static_cast<int64_t>(ring.getOffset().value_or(0)));
}

Value Emitter::getSharedPointer(Int offset) {
  return LLVM::GEPOp::create(*this, sharedPointer.getType(), getI8Type(),
                             sharedPointer, ValueRange{i32(offset)});
}

Value Emitter::getRank() {
  return NVVM::ClusterId::create(*this, getI32Type());
}

Value Emitter::mapToCta(Value pointer, Int rank) {
  return NVVM::MapaOp::create(
      *this, LLVM::LLVMPointerType::get(context, kClusterSpace), pointer,
      i32(rank));
}

Value Emitter::getSharedView(Int offset, ArrayRef<int64_t> shape,
                             Type element) {
  auto type = MemRefType::get(shape, element, AffineMap(),
                              getI64IntegerAttr(kSharedSpace));
  Value shift = arith::IndexCastOp::create(*this, getIndexType(), i32(offset));
  return memref::ViewOp::create(*this, type, sharedBuffer, shift, ValueRange());
}

Value Emitter::shuffle(Value value, Int other, NVVM::ShflKind kind) {
  Value everyone = i32(-1), lanes = i32(other);
  return NVVM::ShflOp::create(*this, value.getType(), everyone, value, lanes,
                              i32(kWarpThreads - 1), kind, nullptr);
}

Value Emitter::inAnyLane(Value condition) {
  return NVVM::VoteSyncOp::create(*this, getI1Type(), i32(-1), condition,
                                  NVVM::VoteSyncKind::any);
}

Value Emitter::permute(Value low, Value high, Int selector) {
  return NVVM::PermuteOp::create(*this, getI32Type(), low, high, i32(selector),
                                 NVVM::PermuteMode::DEFAULT);
}

Value Emitter::bitcast(Value value, Type type) {
  return createOrFold<LLVM::BitcastOp>(type, value);
}

Value Emitter::makeVector(ValueRange elements) {
  auto type = VectorType::get(static_cast<int64_t>(elements.size()),
                              elements.front().getType());
  // Consecutive packed operations hand the same vectors on.
  auto first = elements.front().getDefiningOp<LLVM::ExtractElementOp>();
  if (first && first.getVector().getType() == type &&
      llvm::all_of(llvm::enumerate(elements), [&](auto element) {
        auto extract =
            element.value().template getDefiningOp<LLVM::ExtractElementOp>();
        return extract && extract.getVector() == first.getVector() &&
               isConstantIntValue(extract.getPosition(), element.index());
      }))
    return first.getVector();

  Value vector = LLVM::PoisonOp::create(*this, type);
  for (auto [index, element] : llvm::enumerate(elements))
    vector = LLVM::InsertElementOp::create(*this, vector, element,
                                           i32(static_cast<int64_t>(index)));
  return vector;
}

Registers Emitter::splitVector(Value vector) {
  Registers elements;
  for (int64_t i :
       llvm::seq(cast<VectorType>(vector.getType()).getNumElements()))
    elements.push_back(LLVM::ExtractElementOp::create(*this, vector, i32(i)));
  return elements;
}

Value Emitter::callIntrinsic(StringRef name, Type result,
                             ValueRange arguments) {
  return LLVM::CallIntrinsicOp::create(*this, result, getStringAttr(name),
                                       arguments)
      .getResult(0);
}

Registers Emitter::inlineAsm(const Twine &text, const Twine &constraints,
                             TypeRange results, ValueRange operands,
                             bool pinned) {
  Type type;
  if (results.size() == 1)
    type = results.front();
  else if (!results.empty())
    type = LLVM::LLVMStructType::getLiteral(context, llvm::to_vector(results));
  Value result =
      LLVM::InlineAsmOp::create(
          *this, type, operands, text.str(), constraints.str(), pinned,
          /*is_align_stack=*/false, LLVM::TailCallKind::None,
          /*asm_dialect=*/nullptr, /*operand_attrs=*/nullptr)
          .getRes();
  if (results.size() == 1)
    return {result};
  Registers fields;
  for (int64_t index : llvm::seq<int64_t>(results.size()))
    fields.push_back(LLVM::ExtractValueOp::create(*this, result, index));
  return fields;
}

std::string pipe::tieResults(size_t count) {
  SmallVector<std::string> constraints(count, "=f");
  for (size_t result : llvm::seq(count))
    constraints.push_back(std::to_string(result));
  return llvm::join(constraints, ",");
}

std::string pipe::listOperands(int64_t first, int64_t count) {
  return llvm::join(
      llvm::map_to_vector(llvm::seq(first, first + count),
                          [](int64_t i) { return "$" + std::to_string(i); }),
      ",");
}

Registers Emitter::pin(const Registers &values) {
  return inlineAsm("", tieResults(values.size()), ValueRange(values).getTypes(),
                   values, /*pinned=*/true);
}

Value Emitter::pinWord(Value word) {
  Type i32 = getI32Type();
  return bitcast(
      inlineAsm("", "=r,0", i32, bitcast(word, i32), /*pinned=*/true).front(),
      word.getType());
}

void Emitter::fenceScheduler() {
  // PTX has nothing for this, but ptxas treats a profiler event that way.
  NVVM::PMEventOp::create(*this, /*maskedEventId=*/nullptr,
                          getI32IntegerAttr(0));
}

void Emitter::deferUnusedWork() {
  Block *block = getInsertionBlock();
  auto earlier = llvm::to_vector(llvm::make_pointer_range(
      llvm::make_range(block->begin(), getInsertionPoint())));
  SetVector<Operation *> deferred;
  for (Operation *op : llvm::reverse(earlier))
    if (op->getNumRegions() == 0 && isMovable(op) &&
        llvm::all_of(op->getUsers(),
                     [&](Operation *user) { return deferred.contains(user); }))
      deferred.insert(op);
  for (Operation *op : llvm::reverse(deferred))
    op->moveBefore(block, getInsertionPoint());
}

void Emitter::moveUpTo(ValueRange operands) {
  Block *block = getInsertionBlock();
  Block::iterator point = getInsertionPoint();
  auto isOperand = [&](Value x) { return llvm::is_contained(operands, x); };
  while (point != block->begin() &&
         llvm::none_of(std::prev(point)->getResults(), isOperand))
    --point;
  setInsertionPoint(block, point);
}

void Emitter::buildIf(Value condition, function_ref<void()> body) {
  if (std::optional<int64_t> known = getConstantIntValue(condition))
    return *known ? body() : void();
  auto branch = scf::IfOp::create(*this, condition);
  InsertionGuard guard(*this);
  setInsertionPoint(branch.thenYield());
  body();
}

void Emitter::buildElected(function_ref<void()> body) {
  buildIf(NVVM::ElectSyncOp::create(*this, getI1Type(), nullptr), body);
  // With nothing where the lanes meet again, LLVM may give a loop a back edge
  // from each side, and ptxas takes the whole loop for divergent.
  inlineAsm("", "", {}, {}, /*pinned=*/true);
}

Registers Emitter::buildIfElse(Value condition,
                               function_ref<Registers()> onTrue,
                               function_ref<Registers()> onFalse) {
  if (std::optional<int64_t> known = getConstantIntValue(condition))
    return *known ? onTrue() : onFalse();
  // The result types are known only once a side has been built.
  Region sides[2];
  Registers yielded;
  for (Region &side : sides) {
    InsertionGuard guard(*this);
    setInsertionPointToStart(&side.emplaceBlock());
    yielded = &side == sides ? onTrue() : onFalse();
    scf::YieldOp::create(*this, yielded);
  }
  auto branch =
      scf::IfOp::create(*this, ValueRange(yielded).getTypes(), condition,
                        /*addThenBlock=*/false, /*addElseBlock=*/false);
  branch.getThenRegion().takeBody(sides[0]);
  branch.getElseRegion().takeBody(sides[1]);
  return branch.getResults();
}

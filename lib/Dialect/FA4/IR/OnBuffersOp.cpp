// The syntax, the effects and the verifier of `fa4.on_buffers`.

#include "fa4/Dialect/FA4/IR/FA4.h"

#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::fa4;

static bool isToken(Value value) { return !isa<MemRefType>(value.getType()); }

OperandRange OnBuffersOp::getDependencies() {
  return {operand_begin(), llvm::find_if_not(getOperands(), isToken)};
}

OperandRange OnBuffersOp::getBuffers() {
  return getOperands().drop_front(getDependencies().size());
}

OperandRange OnBuffersOp::getInputs() {
  return getBuffers().take_front(getBody().getNumArguments());
}

OperandRange OnBuffersOp::getOuts() {
  return getBuffers().drop_front(getInputs().size());
}

Value OnBuffersOp::getToken() {
  return getNumResults() > 0 && isToken(getResults().back())
             ? getResults().back()
             : Value();
}

ResultRange OnBuffersOp::getNewBuffers() {
  return getResults().drop_back(getToken() ? 1 : 0);
}

ParseResult OnBuffersOp::parse(OpAsmParser &parser, OperationState &state) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<OpAsmParser::UnresolvedOperand> operands, outs;
  FunctionType type;
  if (parser.parseOperandList(operands) ||
      (succeeded(parser.parseOptionalKeyword("outs")) &&
       parser.parseOperandList(outs, AsmParser::Delimiter::Paren)) ||
      parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseColonType(type))
    return failure();
  operands.append(outs);
  state.addTypes(type.getResults());
  Region &body = *state.addRegion();
  if (parser.resolveOperands(operands, type.getInputs(), loc, state.operands) ||
      parser.parseRegion(body))
    return failure();
  size_t inputs = llvm::count_if(
      ArrayRef(state.operands).drop_back(outs.size()), std::not_fn(isToken));
  size_t tensors = body.empty() ? 0 : body.getNumArguments();
  if (tensors != inputs)
    return parser.emitError(loc, "expected a tensor for each of its ")
           << inputs << " operands, but got " << tensors;
  return success();
}

void OnBuffersOp::print(OpAsmPrinter &printer) {
  OperandRange outs = getOuts();
  if (getNumOperands() > outs.size())
    printer << ' ' << getOperands().drop_back(outs.size());
  if (!outs.empty())
    printer << " outs(" << outs << ')';
  printer.printOptionalAttrDict((*this)->getAttrs());
  printer << " : ";
  printer.printFunctionalType(*this);
  printer << ' ';
  printer.printRegion(getBody());
}

static LogicalResult verifyPairs(Operation *op, StringRef what,
                                 TypeRange buffers, TypeRange tensors) {
  if (buffers.size() != tensors.size())
    return op->emitOpError("expected a tensor for each of its ")
           << buffers.size() << " " << what << "s, but got " << tensors.size();
  for (auto [index, buffer, tensor] : llvm::enumerate(buffers, tensors)) {
    auto type = cast<MemRefType>(buffer);
    Type expected =
        RankedTensorType::get(type.getShape(), type.getElementType());
    if (tensor != expected)
      return op->emitOpError("expected the tensor for ")
             << what << " " << index << " to be " << expected << ", but got "
             << tensor;
  }
  return success();
}

LogicalResult OnBuffersOp::verifyRegions() {
  Block &body = getBody().front();
  if (!isa<ReturnOp>(body.back()))
    return emitOpError("expected its body to end in 'fa4.return'");
  if (llvm::any_of(getBuffers(), isToken) ||
      llvm::any_of(getNewBuffers(), isToken))
    return emitOpError(
        "expected tokens only as its first operands and its last result");
  SmallVector<Type> written(getOuts().getTypes());
  for (Type type : getNewBuffers().getTypes()) {
    if (!cast<MemRefType>(type).getLayout().isIdentity())
      return emitOpError("expected dense results, but got ") << type;
    written.push_back(type);
  }
  return success(succeeded(verifyPairs(*this, "operand", getInputs().getTypes(),
                                       body.getArgumentTypes())) &&
                 succeeded(verifyPairs(*this, "result", written,
                                       body.back().getOperandTypes())));
}

void OnBuffersOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  size_t firstOut = getNumOperands() - getOuts().size();
  for (OpOperand &operand : getOperation()->getOpOperands()) {
    if (operand.getOperandNumber() >= firstOut)
      effects.emplace_back(MemoryEffects::Write::get(), &operand);
    else if (!isToken(operand.get()))
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
  }
  for (OpResult result : getNewBuffers())
    effects.emplace_back(MemoryEffects::Allocate::get(), result);
}

bool OnBuffersOp::isUnobserved() {
  auto isScratch = [&](Value buffer) {
    Operation *source = buffer.getDefiningOp();
    return source && hasSingleEffect<MemoryEffects::Allocate>(source, buffer) &&
           llvm::all_of(buffer.getUsers(), [&](Operation *user) {
             return user == *this ||
                    hasSingleEffect<MemoryEffects::Free>(user, buffer);
           });
  };
  return (*this)->use_empty() && getDependencies().empty() &&
         llvm::all_of(getOuts(), isScratch);
}

void OnBuffersOp::getCanonicalizationPatterns(RewritePatternSet &patterns,
                                              MLIRContext *) {
  patterns.add(+[](OnBuffersOp op, PatternRewriter &rewriter) {
    if (!op.isUnobserved())
      return failure();
    rewriter.eraseOp(op);
    return success();
  });
}

/// The body runs once. No value enters or leaves it as it is.
void OnBuffersOp::getSuccessorRegions(
    RegionBranchPoint point, SmallVectorImpl<RegionSuccessor> &regions) {
  if (point.isParent())
    regions.emplace_back(&getBody());
  else
    regions.emplace_back(getOperation(), getResults().take_front(0));
}

MutableOperandRange
fa4::ReturnOp::getMutableSuccessorOperands(RegionSuccessor) {
  return {*this, /*start=*/0, /*length=*/0};
}

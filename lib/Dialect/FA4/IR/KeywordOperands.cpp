#include "fa4/Dialect/FA4/IR/FA4.h"

using namespace mlir;
using namespace mlir::fa4;

constexpr StringLiteral kSegmentSizes = "operandSegmentSizes";

/// ODS gives none to an op with only one optional operand.
static bool hasSegmentSizes(const OperandNames &names) {
  return names.keywords.size() > 1;
}

static SmallVector<int32_t> getSegmentSizes(Operation *op,
                                            const OperandNames &names) {
  if (hasSegmentSizes(names))
    return llvm::to_vector(
        op->getAttrOfType<DenseI32ArrayAttr>(kSegmentSizes).asArrayRef());
  SmallVector<int32_t> sizes(names.positional, 1);
  sizes.push_back(op->getNumOperands() > names.positional ? 1 : 0);
  return sizes;
}

/// Sorts `operands`, whose optional ones go with `keywords`, into the order of
/// `names`. Gives the size of each operand segment.
static FailureOr<SmallVector<int32_t>>
sortOperands(SmallVectorImpl<Value> &operands, ArrayRef<StringRef> keywords,
             const OperandNames &names,
             function_ref<InFlightDiagnostic()> emitError) {
  if (operands.size() != names.positional + keywords.size())
    return emitError() << "expected " << names.positional
                       << " operands and one for each of " << keywords.size()
                       << " keywords, but got " << operands.size();
  SmallVector<SmallVector<Value, 1>> optional(names.keywords.size());
  for (auto [keyword, operand] :
       llvm::zip(keywords, llvm::drop_begin(operands, names.positional))) {
    const auto *found = llvm::find(names.keywords, keyword);
    if (found == names.keywords.end())
      return emitError() << "expected the keyword "
                         << llvm::join(names.keywords.drop_back(), ", ")
                         << (names.keywords.size() > 1 ? " or " : "")
                         << names.keywords.back() << ", but got \"" << keyword
                         << "\"";
    SmallVector<Value, 1> &segment = optional[found - names.keywords.begin()];
    segment.push_back(operand);
    if (segment.size() > 1 && keyword != names.repeated)
      return emitError() << "expected the keyword \"" << keyword
                         << "\" only once";
  }
  SmallVector<int32_t> sizes(names.positional, 1);
  operands.truncate(names.positional);
  for (ArrayRef<Value> segment : optional) {
    sizes.push_back(static_cast<int32_t>(segment.size()));
    llvm::append_range(operands, segment);
  }
  return sizes;
}

LogicalResult fa4::bindKeywords(Operation *op, const OperandNames &names) {
  auto listed = op->getAttrOfType<ArrayAttr>("keywords");
  SmallVector<int32_t> given = getSegmentSizes(op, names);
  if (!listed && llvm::sum_of(given) != 0) {
    if (llvm::any_of(ArrayRef(given).take_front(names.positional),
                     [](int32_t size) { return size != 1; }))
      return op->emitOpError("expected the first ")
             << names.positional << " of " << kSegmentSizes << " to be 1";
    return success();
  }

  SmallVector<StringRef> keywords;
  if (listed) {
    if (!llvm::all_of(listed, llvm::IsaPred<StringAttr>))
      return op->emitOpError("expected keywords to be strings, but got ")
             << listed;
    llvm::append_range(keywords, listed.getAsValueRange<StringAttr>());
  }
  SmallVector<Value> operands(op->getOperands());
  FailureOr<SmallVector<int32_t>> sizes = sortOperands(
      operands, keywords, names, [&] { return op->emitOpError(); });
  if (failed(sizes))
    return failure();
  Builder b(op->getContext());
  op->setOperands(operands);
  if (hasSegmentSizes(names))
    op->setInherentAttr(b.getStringAttr(kSegmentSizes),
                        b.getDenseI32ArrayAttr(*sizes));
  op->setInherentAttr(b.getStringAttr("keywords"), nullptr);
  return success();
}

ArrayAttr fa4::getKeywordsInUse(Operation *op, const OperandNames &names) {
  SmallVector<StringRef> used;
  SmallVector<int32_t> sizes = getSegmentSizes(op, names);
  for (auto [keyword, size] :
       llvm::zip(names.keywords, llvm::drop_begin(sizes, names.positional)))
    used.append(std::max(size, 0), keyword);
  return used.empty() ? nullptr
                      : Builder(op->getContext()).getStrArrayAttr(used);
}

ParseResult fa4::parseKeywordOp(OpAsmParser &parser, OperationState &state,
                                const OperandNames &names) {
  SMLoc start = parser.getCurrentLocation();
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  if (parser.parseOperandList(operands, static_cast<int>(names.positional)))
    return failure();
  SmallVector<StringRef> keywords;
  for (StringRef keyword; succeeded(parser.parseOptionalKeyword(&keyword));) {
    keywords.push_back(keyword);
    if (parser.parseLParen() || parser.parseOperand(operands.emplace_back()) ||
        parser.parseRParen())
      return failure();
  }

  auto emitOpError = [&] {
    return mlir::emitError(state.location) << "'" << state.name << "' op ";
  };
  FunctionType type;
  if (parser.parseOptionalAttrDict(state.attributes) ||
      failed(state.name.verifyInherentAttrs(state.attributes, emitOpError)) ||
      parser.parseColonType(type) ||
      parser.resolveOperands(operands, type.getInputs(), start, state.operands))
    return failure();
  state.addTypes(type.getResults());
  FailureOr<SmallVector<int32_t>> sizes =
      sortOperands(state.operands, keywords, names, emitOpError);
  if (failed(sizes))
    return failure();
  if (hasSegmentSizes(names))
    state.attributes.set(kSegmentSizes,
                         parser.getBuilder().getDenseI32ArrayAttr(*sizes));
  if (!state.name.hasTrait<ScalarFunctions>())
    return success();
  return parseFunctions(parser, state.regions);
}

void fa4::printKeywordOp(OpAsmPrinter &printer, Operation *op,
                         const OperandNames &names) {
  printer << ' ' << op->getOperands().take_front(names.positional);
  if (ArrayAttr keywords = getKeywordsInUse(op, names))
    for (auto [keyword, operand] :
         llvm::zip(keywords.getAsValueRange<StringAttr>(),
                   op->getOperands().drop_front(names.positional)))
      printer << ' ' << keyword << '(' << operand << ')';
  printer.printOptionalAttrDict(op->getAttrs(), {kSegmentSizes});
  printer << " : ";
  printer.printFunctionalType(op);
  printFunctions(printer, op, op->getRegions());
}

#include "Outline/Calls.h"

#include "Adapters.h"
#include "Legality.h"
#include "Outline/Tokens.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"

using namespace mlir;
using namespace mlir::fa4;

namespace {
/// The function that takes the body of an op.
class Outlined {
public:
  Outlined(OnBuffersOp op, StringRef caller, SymbolTable &symbols)
      : b(op.getLoc(), op), symbols(symbols) {
    Block &body = op.getBody().front();
    Operation *end = body.getTerminator();
    StringRef job =
        end->getPrevNode() ? end->getPrevNode()->getName().stripDialect() : "";
    source = add(caller + "_" + job, body.getArgumentTypes(),
                 end->getOperandTypes());
    source.getBody().takeBody(op.getBody());
    IRRewriter rewriter(end);
    rewriter.replaceOpWithNewOp<func::ReturnOp>(end, end->getOperands());
  }

  /// Declares the adapter that the attribute `role` names, and calls it.
  ValueRange call(StringRef role, ValueRange arguments, TypeRange results) {
    func::FuncOp adapter = add(source.getName() + "_" + role.split('.').second,
                               arguments.getTypes(), results);
    adapter.setPrivate();
    source->setAttr(role, SymbolRefAttr::get(adapter));
    return func::CallOp::create(b, adapter, arguments).getResults();
  }

  LogicalResult verify() const {
    if (std::optional<Obstacle> obstacle = findObstacle(source))
      return emitError(obstacle->loc, obstacle->reason);
    return success();
  }

  ImplicitLocOpBuilder b;
  func::FuncOp source;

private:
  func::FuncOp add(const Twine &name, TypeRange inputs, TypeRange results) {
    auto function = func::FuncOp::create(b.getLoc(), name.str(),
                                         b.getFunctionType(inputs, results));
    symbols.insert(function);
    return function;
  }

  SymbolTable &symbols;
};
} // namespace

LogicalResult fa4::callOnHost(OnBuffersOp op, StringRef caller,
                              SymbolTable &symbols) {
  Outlined outlined(op, caller, symbols);
  op.replaceAllUsesWith(
      outlined.call(kOnHostAttrName, op.getOperands(), op.getResultTypes()));
  op.erase();
  return outlined.verify();
}

LogicalResult fa4::callOnDevice(OnBuffersOp op, StringRef caller,
                                SymbolTable &symbols) {
  SmallVector<Value> inputs(op.getInputs()), outs(op.getOuts());
  Outlined outlined(op, caller, symbols);
  ImplicitLocOpBuilder &b = outlined.b;
  Type pointer = b.getType<LLVM::LLVMPointerType>(),
       tokenType = b.getType<gpu::AsyncTokenType>();
  ValueRange dependencies = op.getDependencies();
  bool waits = !op.getToken();

  // An op that waits uses the default stream. With a token, a later
  // `--gpu-async-region` would end the stream ahead of the call.
  Value token, stream;
  if (waits) {
    if (!dependencies.empty())
      awaitTokens(b, dependencies);
    outlined.source->setAttr(kWaitsAttrName, b.getUnitAttr());
    stream = LLVM::ZeroOp::create(b, pointer);
  } else {
    token = dependencies.size() == 1 ? dependencies.front()
                                     : joinTokens(b, dependencies);
    stream = UnrealizedConversionCastOp::create(b, pointer, token).getResult(0);
  }
  auto enqueue = [&](function_ref<void()> build) {
    if (waits)
      token = joinTokens(b, {});
    build();
    if (waits)
      awaitTokens(b, token);
  };
  auto allocate = [&](Type type, ValueRange sizes) {
    auto alloc =
        gpu::AllocOp::create(b, type, tokenType, token, sizes, ValueRange());
    token = alloc.getAsyncToken();
    return alloc.getMemref();
  };

  SmallVector<Value> arguments = {stream};
  arguments.append(inputs);
  size_t numSizes = 1;
  for (Type type : outlined.source.getResultTypes())
    numSizes += cast<ShapedType>(type).getNumDynamicDims();
  ValueRange sizes = outlined.call(
      kSizesAttrName, arguments, SmallVector<Type>(numSizes, b.getIndexType()));

  SmallVector<Value> results;
  Value workspace;
  enqueue([&] {
    ValueRange rest = sizes;
    for (Type type : llvm::reverse(op.getNewBuffers().getTypes())) {
      size_t count = cast<ShapedType>(type).getNumDynamicDims();
      results.insert(results.begin(), allocate(type, rest.take_back(count)));
      rest = rest.drop_back(count);
    }
    workspace = allocate(MemRefType::get(ShapedType::kDynamic, b.getI8Type()),
                         sizes.front());
  });
  llvm::append_range(arguments, llvm::concat<Value>(outs, results));
  arguments.push_back(workspace);
  outlined.call(kOnDeviceAttrName, arguments, {});
  enqueue([&] {
    token =
        gpu::DeallocOp::create(b, tokenType, token, workspace).getAsyncToken();
  });

  // Otherwise `--buffer-deallocation-pipeline` would free it again.
  for (Operation *own : {workspace.getDefiningOp(), token.getDefiningOp()})
    own->setAttr(bufferization::BufferizationDialect::kManualDeallocation,
                 b.getUnitAttr());
  if (!waits)
    results.push_back(token);
  op.replaceAllUsesWith(results);
  op.erase();
  return outlined.verify();
}

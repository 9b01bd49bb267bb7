// Upstream lowers a chain of tokens to one stream, which a wait for it
// destroys. So our ops join a chain if all that follows them is on that chain
// too, and otherwise get one of their own.

#include "Outline/Tokens.h"

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Dominance.h"

using namespace mlir;
using namespace mlir::fa4;

static bool isToken(Value value) {
  return isa<gpu::AsyncTokenType>(value.getType());
}

Value fa4::joinTokens(ImplicitLocOpBuilder &b, ValueRange tokens) {
  return gpu::WaitOp::create(b, b.getType<gpu::AsyncTokenType>(), tokens)
      .getAsyncToken();
}

void fa4::awaitTokens(ImplicitLocOpBuilder &b, ValueRange tokens) {
  gpu::WaitOp::create(b, Type(), tokens);
}

/// Replaces `op` by one that starts after `token`, and gives that one's token.
static Value makeAsync(Operation *op, Value token) {
  cast<gpu::AsyncOpInterface>(op).addAsyncDependency(token);
  OperationState state(op->getLoc(), op->getName(), op->getOperands(),
                       op->getResultTypes(), op->getAttrs());
  state.addTypes(token.getType());
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  ResultRange results = OpBuilder(op).create(state)->getResults();
  op->replaceAllUsesWith(results.drop_back());
  op->erase();
  return results.back();
}

static SmallVector<Value> findTokens(Operation *function) {
  SmallVector<Value> tokens;
  function->walk([&](Block *block) {
    llvm::copy_if(block->getArguments(), std::back_inserter(tokens), isToken);
    for (Operation &op : *block)
      llvm::copy_if(op.getResults(), std::back_inserter(tokens), isToken);
  });
  return tokens;
}

namespace {
class Threader {
public:
  Threader(Operation *function, const DenseSet<Operation *> &ours)
      : function(function), pending(ours) {}

  /// Each run of quiet ops goes on one stream, with all the loops and branches
  /// in it.
  void threadBlock(Block &block) {
    for (Operation *op = block.empty() ? nullptr : &block.front(); op;) {
      if (isQuiet(op) && !findPending(op).empty()) {
        op = threadRun(op);
        continue;
      }
      for (Region &region : op->getRegions())
        for (Block &inner : region)
          threadBlock(inner);
      op = op->getNextNode();
    }
  }

  /// Those within `op` too, in order.
  SmallVector<Operation *> findPending(Operation *op) {
    SmallVector<Operation *> found;
    op->walk([&](Operation *inner) {
      if (pending.contains(inner))
        found.push_back(inner);
    });
    return found;
  }

private:
  /// Whether `op` is ours, or touches no memory that ours could.
  bool isQuiet(Operation *op) const {
    if (pending.contains(op) ||
        isa<cf::AssertOp, memref::AllocaOp, ShapedDimOpInterface,
            bufferization::ToTensorOp>(op))
      return true;
    if (auto buffer = dyn_cast<bufferization::ToBufferOp>(op))
      return buffer.getReadOnly();
    // An op on tensors will touch memory once it is bufferized.
    auto isBusy = [](Value x) {
      return isToken(x) || isa<TensorType>(x.getType());
    };
    if (llvm::any_of(op->getOperands(), isBusy) ||
        llvm::any_of(op->getResults(), isBusy))
      return false;
    if (!op->hasTrait<OpTrait::HasRecursiveMemoryEffects>())
      return isMemoryEffectFree(op);
    return llvm::all_of(op->getRegions(), [&](Region &region) {
      return llvm::all_of(region.getOps(),
                          [&](Operation &inner) { return isQuiet(&inner); });
    });
  }

  /// The ends of the chains that are under way at `op`.
  SmallVector<Value> findOpenTokens(Operation *op) {
    DominanceInfo dominance(function);
    auto isEarlier = [&](Operation *user) {
      for (; user && !user->isAncestor(op); user = user->getParentOp())
        if (dominance.properlyDominates(user, op))
          return true;
      return false;
    };
    return llvm::filter_to_vector(findTokens(function), [&](Value token) {
      return dominance.properlyDominates(token, op) &&
             llvm::none_of(token.getUsers(), isEarlier);
    });
  }

  /// Whether all from `op` on is ordered after `token`. A fork sees only what
  /// gave its token, so it is safe only if that `isLast` on its stream.
  bool follows(Operation *op, Value token, bool isLast) const {
    SmallPtrSet<Value, 8> chain = {token};
    for (; op; op = op->getNextNode()) {
      if (isQuiet(op) && !op->mightHaveTrait<OpTrait::IsTerminator>())
        continue;
      if (llvm::none_of(op->getOperands(),
                        [&](Value x) { return chain.contains(x); }))
        return false;
      auto async = dyn_cast<gpu::AsyncOpInterface>(op);
      if (!async || !async.getAsyncToken())
        return async || op->hasTrait<OpTrait::IsTerminator>();
      if (isa<gpu::WaitOp>(op) && !isLast)
        return false;
      isLast = true;
      chain.insert(async.getAsyncToken());
    }
    return false;
  }

  /// Gives the first op after the run.
  Operation *threadRun(Operation *first) {
    SmallVector<Operation *> run;
    Operation *after = first;
    for (; after && isQuiet(after) &&
           !after->mightHaveTrait<OpTrait::IsTerminator>();
         after = after->getNextNode())
      if (!findPending(after).empty())
        run.push_back(after);
    Block *block = first->getBlock();
    bool isLast = pending.contains(run.back());

    SmallVector<Value> open = findOpenTokens(first);
    // The stream that the program is about to start can as well start now.
    if (auto start = dyn_cast_if_present<gpu::WaitOp>(after);
        open.empty() && start && start.getAsyncToken() &&
        start.getAsyncDependencies().empty() &&
        follows(start->getNextNode(), start.getAsyncToken(), isLast)) {
      after = start->getNextNode();
      start->moveBefore(first);
      open = {start.getAsyncToken()};
    }
    ImplicitLocOpBuilder b(first->getLoc(), first);
    bool joins = open.size() == 1 && follows(after, open.front(), isLast);
    Value token = joins ? open.front() : joinTokens(b, open);
    auto later = llvm::filter_to_vector(
        llvm::make_pointer_range(token.getUses()), [&](OpOperand *use) {
          return block->findAncestorOpInBlock(*use->getOwner());
        });

    for (Operation *op : run) {
      bool isOurs = pending.contains(op);
      for (Operation *own : findPending(op)) {
        pending.erase(own);
        Value next = makeAsync(own, token);
        token = isOurs ? next : token;
      }
    }
    for (OpOperand *use : later)
      use->set(token);
    if (!joins) {
      b.setInsertionPoint(block, after ? after->getIterator() : block->end());
      awaitTokens(b, token);
    }
    return after;
  }

  Operation *function;
  DenseSet<Operation *> pending;
};
} // namespace

/// Null if `function` has no stream.
static FailureOr<Value> getStreamToken(Operation *op) {
  auto function = dyn_cast<FunctionOpInterface>(op);
  if (!function)
    return Value();
  for (BlockArgument argument : function.getArguments()) {
    if (!function.getArgAttr(argument.getArgNumber(), kStreamAttrName))
      continue;
    if (isToken(argument))
      return Value(argument);
    if (!isa<LLVM::LLVMPointerType>(argument.getType()))
      return emitError(argument.getLoc(),
                       "expected a stream to be '!llvm.ptr' or "
                       "'!gpu.async.token', but got ")
             << argument.getType();
    auto b = ImplicitLocOpBuilder::atBlockBegin(argument.getLoc(),
                                                &function.front());
    return UnrealizedConversionCastOp::create(
               b, b.getType<gpu::AsyncTokenType>(), argument)
        .getResult(0);
  }
  return Value();
}

LogicalResult fa4::threadTokens(Operation *function,
                                const DenseSet<Operation *> &ours) {
  Threader threader(function, ours);
  SmallVector<Operation *> ops = threader.findPending(function);
  if (ops.empty())
    return success();
  FailureOr<Value> stream = getStreamToken(function);
  if (failed(stream))
    return failure();
  if (*stream) {
    for (Operation *op : ops)
      makeAsync(op, *stream);
  } else if (!findTokens(function).empty()) {
    for (Region &region : function->getRegions())
      for (Block &block : region)
        threader.threadBlock(block);
  } else {
    // Upstream lowers allocations only with tokens.
    for (Operation *op : llvm::make_filter_range(
             ops, std::not_fn(llvm::IsaPred<OnBuffersOp>))) {
      ImplicitLocOpBuilder b(op->getLoc(), op);
      Value token = makeAsync(op, joinTokens(b, {}));
      b.setInsertionPointAfterValue(token);
      awaitTokens(b, token);
    }
  }
  return success();
}

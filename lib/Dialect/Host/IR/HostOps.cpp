// The operations of the fa4_host dialect.

#include "fa4/Dialect/Host/IR/Host.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;
using namespace mlir::fa4::host;

#define GET_OP_CLASSES
#include "fa4/Dialect/Host/IR/HostOps.cpp.inc"

void LaunchOp::build(OpBuilder &builder, OperationState &state,
                     SymbolRefAttr kernel, Value items, ValueRange inputs,
                     ValueRange outputs) {
  build(builder, state, outputs.getTypes(), kernel, items, inputs, outputs,
        /*persistent=*/false, /*cleared=*/false, /*abi=*/nullptr,
        /*dependent=*/false, /*ctas_per_sm=*/1, /*clears=*/nullptr);
}

static LogicalResult verifyParam(LaunchOp op, size_t index, ParamAttr param) {
  if (!param.hasOperand())
    return success();
  auto emitError = [&] { return op.emitOpError("parameter ") << index; };

  int64_t numTensors = op.getTensors().size();
  if (param.getOperand() < 0 || param.getOperand() >= numTensors)
    return emitError() << " must name one of " << numTensors << " tensors, got "
                       << param.getOperand();
  if (param.getKind() == ParamKind::Pointer ||
      param.getKind() == ParamKind::Rows)
    return success();

  Type type = op.getTensors()[param.getOperand()].getType();
  int64_t rank = cast<RankedTensorType>(type).getRank();
  if (param.getKind() == ParamKind::TensorMap ||
      param.getKind() == ParamKind::RaggedMap) {
    if (static_cast<int64_t>(param.getBox().size()) != rank)
      return emitError() << " must have a box of " << rank << " axes, got "
                         << param.getBox().size();
  } else if (param.getAxis() < 0 || param.getAxis() >= rank) {
    return emitError() << " must name one of " << rank << " axes, got "
                       << param.getAxis();
  }
  return success();
}

LogicalResult LaunchOp::verify() {
  if (getOutputs().empty())
    return emitOpError("must have at least one output");
  if (AbiAttr abi = getAbiAttr())
    for (auto [index, param] : llvm::enumerate(abi.getParams()))
      if (failed(verifyParam(*this, index, param)))
        return failure();
  return success();
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  // A binary no longer lists its kernels.
  if (symbols.lookupNearestSymbolFrom<gpu::BinaryOp>(
          *this, getKernel().getRootReference()) ||
      symbols.lookupNearestSymbolFrom(*this, getKernel()))
    return success();
  return emitOpError("refers to an undefined kernel ") << getKernel();
}

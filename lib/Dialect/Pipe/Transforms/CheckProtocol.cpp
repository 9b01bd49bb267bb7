#include "fa4/Dialect/Pipe/Transforms/Passes.h"

#include "Protocol.h"

namespace mlir::fa4::pipe {
#define GEN_PASS_DEF_CHECKPROTOCOLPASS
#include "fa4/Dialect/Pipe/Transforms/Passes.h.inc"

namespace {
struct CheckProtocol : impl::CheckProtocolPassBase<CheckProtocol> {
  void runOnOperation() override {
    FailureOr<Protocol> protocol = Protocol::of(getOperation());
    if (failed(protocol) || failed(protocol->verify()))
      return signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
} // namespace mlir::fa4::pipe

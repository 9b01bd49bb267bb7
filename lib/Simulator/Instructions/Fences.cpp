//===- Fences.cpp - fence and membar --------------------------------------===//
//
// Memory is sequentially consistent here, so a fence changes no result. It
// matters to the observers alone.
//
//===----------------------------------------------------------------------===//

#include "Instructions/Decoder.h"
#include "Instructions/InstructionSet.h"

namespace fa4sim {
namespace {

void takeRestriction(Decoder &d) {
  d.acceptOneOf(
      {"sync_restrict::shared::cta", "sync_restrict::shared::cluster"});
}

void decodeFence(Decoder &d) {
  d.ignoreMemoryOrder();
  d.acceptOneOf({"sc", "mbarrier_init"});
  takeRestriction(d);
}

void decodeProxyFence(Decoder &d) {
  enum : uint8_t { Alias, TensorMap };
  unsigned proxy =
      d.expectOneOf({"alias", "tensormap::generic", "async", "async::generic"});
  if (proxy == TensorMap && d.accept("acquire")) {
    d.address(Space::Generic);
    if (uint64_t bytes = d.immediate(); bytes != 128)
      d.refuse("a tensor map has 128 bytes, got ", bytes);
  }
  d.ignoreMemoryOrder();
  bool isLocal =
      d.acceptOneOf({"shared::cta", "sync_restrict::shared::cta"}).has_value();
  takeRestriction(d);
  if (proxy > TensorMap && d.acceptSpace() != Space::Global)
    d.bind([=](Step &step) {
      step.tell(&Observer::ordered,
                isLocal ? Ordering::LocalProxyFence : Ordering::ProxyFence);
    });
}

void decodeMembar(Decoder &d) { d.expectOneOf({"cta", "gl", "sys"}); }

} // namespace

InstructionTable fenceInstructions() {
  return {
      {"fence", decodeFence},
      {"fence.proxy", decodeProxyFence},
      {"membar", decodeMembar},
  };
}

} // namespace fa4sim

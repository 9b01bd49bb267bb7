//===- StreamApi.cpp - Entry points for streams and events ----------------===//
//
// All work has finished when the call that enqueues it returns, so nothing here
// has anything to order.
//
//===----------------------------------------------------------------------===//

#include "Driver/Driver.h"

using namespace fa4sim;

/// Those below it are the default streams.
constexpr uintptr_t firstHandle = 3;

static void *makeHandle() {
  static uintptr_t next = firstHandle;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a handle is never followed.
  return reinterpret_cast<void *>(next++);
}

static Status accept(const char *entryPoint) {
  return enterDriver(entryPoint, Needs::Context, [](Driver &) {});
}

static Status countWait(const char *entryPoint) {
  return enterDriver(entryPoint, Needs::Context,
                     [](Driver &driver) { ++driver.counters.hostWaits; });
}

FA4SIM_EXPORT cuCtxSynchronize() { return countWait(__func__); }

FA4SIM_EXPORT cuStreamGetCtx(void *stream, const void **context) {
  bool isDefault = reinterpret_cast<uintptr_t>(stream) < firstHandle;
  return enterDriver(__func__, isDefault ? Needs::Context : Needs::Init,
                     [&](Driver &driver) {
                       dereference(context, "pctx") = driver.settings.chip;
                     });
}

FA4SIM_EXPORT cuStreamIsCapturing(void * /*stream*/, int *status) {
  return enterDriver(__func__, Needs::Context, [&](Driver &) {
    dereference(status, "captureStatus") = 0;
  });
}

FA4SIM_EXPORT cuThreadExchangeStreamCaptureMode(int *mode) {
  return enterDriver(__func__, Needs::Init, [&](Driver &) {
    thread_local int current = 0;
    std::swap(dereference(mode, "mode"), current);
  });
}

FA4SIM_EXPORT cuStreamCreate(void **stream, unsigned /*flags*/) {
  return enterDriver(__func__, Needs::Context, [&](Driver &) {
    dereference(stream, "phStream") = makeHandle();
  });
}

FA4SIM_EXPORT cuStreamDestroy_v2(void * /*stream*/) { return accept(__func__); }

FA4SIM_EXPORT cuStreamSynchronize(void * /*stream*/) {
  return countWait(__func__);
}

FA4SIM_EXPORT cuStreamWaitEvent(void * /*stream*/, void * /*event*/,
                                unsigned /*flags*/) {
  return accept(__func__);
}

FA4SIM_EXPORT cuEventCreate(void **event, unsigned /*flags*/) {
  return enterDriver(__func__, Needs::Context, [&](Driver &) {
    dereference(event, "phEvent") = makeHandle();
  });
}

FA4SIM_EXPORT cuEventRecord(void * /*event*/, void * /*stream*/) {
  return accept(__func__);
}

FA4SIM_EXPORT cuEventSynchronize(void * /*event*/) {
  return countWait(__func__);
}

FA4SIM_EXPORT cuEventDestroy_v2(void * /*event*/) { return accept(__func__); }

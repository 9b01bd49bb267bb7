// Keeps a range of memory in L2 for the kernels of one stream.

#include "Context.h"
#include "Error.h"

#include <algorithm>
#include <cstring>

using namespace fa4rt;

static_assert(sizeof(FA4RtPersistence) <= 128, "callers reserve 128 bytes");
static_assert(sizeof(FA4RtPersistence::window) == sizeof(CUstreamAttrValue));

constexpr Limit kSetAside = Limit::PersistingL2Bytes;
constexpr StreamAttribute kWindow = StreamAttribute::AccessPolicyWindow;

/// Points the stream's window at as many of the bytes as are set aside now.
static int setWindow(const Driver &driver, void *stream, const void *address,
                     size_t bytes) {
  // The driver may have rounded what we asked for.
  size_t setAside;
  if (int status = driver.call(driver.cuCtxGetLimit, &setAside, kSetAside))
    return status;
  // More persisting lines than fit would only evict each other.
  float ratio = std::min(1.0f, float(setAside) / float(bytes));
  CUstreamAttrValue value = {};
  value.window = {address, bytes, ratio, AccessProperty::Persisting,
                  AccessProperty::Normal};
  return driver.call(driver.cuStreamSetAttribute, stream, kWindow, &value);
}

/// Fills in what `saved` must restore, if this succeeds.
static int begin(const Driver &driver, const void *address, size_t bytes,
                 size_t maxSetAside, FA4RtPersistence &saved) {
  CUstreamAttrValue earlier = {};
  int capturing;
  if (int status =
          driver.call(driver.cuStreamIsCapturing, saved.stream, &capturing))
    return status;
  if (int status = driver.call(driver.cuStreamGetAttribute, saved.stream,
                               kWindow, &earlier))
    return status;
  std::memcpy(saved.window, &earlier, sizeof(earlier));
  if (int status = driver.call(driver.cuCtxGetLimit, &saved.limit, kSetAside))
    return status;

  // A graph records the window, but changing the context would end a capture.
  size_t wanted = std::min(bytes, maxSetAside);
  saved.raisedLimit = !capturing && wanted > saved.limit;
  if (saved.raisedLimit)
    if (int status = driver.call(driver.cuCtxSetLimit, kSetAside, wanted))
      return status;
  int status = setWindow(driver, saved.stream, address, bytes);
  // Unchecked, so that the first failure is the one explained.
  if (status && saved.raisedLimit)
    driver.cuCtxSetLimit.function(kSetAside, saved.limit);
  return status;
}

int fa4rt_persist_begin(int device, void *stream, const void *address,
                        size_t bytes, FA4RtPersistence *saved) {
  if (int status = fa4rt_check_pointer(saved, "saved"))
    return status;
  *saved = {};
  if (bytes == 0)
    return FA4_SUCCESS;
  if (int status = fa4rt_check_pointer(address, "address"))
    return status;

  const Driver *driver;
  if (int status = Driver::getCurrent(driver))
    return status;
  ScopedContext context(*driver);
  if (int status = context.enter(device))
    return status;
  int maxSetAside, maxWindow;
  if (int status = driver->getAttribute(context.getDevice(),
                                        DeviceAttribute::MaxPersistingL2Bytes,
                                        maxSetAside))
    return status;
  if (int status = driver->getAttribute(
          context.getDevice(), DeviceAttribute::MaxAccessPolicyWindowBytes,
          maxWindow))
    return status;
  // As under MIG. The window is only a hint, so this is no failure.
  if (maxSetAside <= 0 || maxWindow <= 0)
    return FA4_SUCCESS;

  saved->stream = stream;
  saved->device = device;
  if (int status = begin(*driver, address, std::min<size_t>(bytes, maxWindow),
                         maxSetAside, *saved))
    return status;
  saved->driver = driver;
  return FA4_SUCCESS;
}

int fa4rt_persist_end(const FA4RtPersistence *saved) {
  if (int status = fa4rt_check_pointer(saved, "saved"))
    return status;
  if (!saved->driver)
    return FA4_SUCCESS;
  const Driver &driver = *static_cast<const Driver *>(saved->driver);
  ScopedContext context(driver);
  if (int status = context.enter(saved->device))
    return status;

  // Each step is taken even if another fails.
  int capturing = 0;
  int status =
      driver.call(driver.cuStreamIsCapturing, saved->stream, &capturing);
  auto keep = [&](int next) { status = next ? next : status; };
  if (capturing && saved->raisedLimit)
    return invalidArgument("a persisting window that began before a stream "
                           "capture must end after it");
  CUstreamAttrValue earlier;
  std::memcpy(&earlier, saved->window, sizeof(earlier));
  keep(driver.call(driver.cuStreamSetAttribute, saved->stream, kWindow,
                   &earlier));
  if (!capturing)
    keep(driver.call(driver.cuCtxResetPersistingL2Cache));
  if (saved->raisedLimit)
    keep(driver.call(driver.cuCtxSetLimit, kSetAside, saved->limit));
  return status;
}

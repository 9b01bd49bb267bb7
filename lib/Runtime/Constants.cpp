// Keeps one copy of each embedded constant in each context.

#include "Context.h"
#include "ProcessCache.h"
#include "Resident.h"
#include "Tensor.h"

#include <map>
#include <mutex>

using namespace fa4rt;

namespace {
struct Constants {
  std::mutex mutex;
  std::map<ScopedContext::Key, uintptr_t> addresses;
};
} // namespace

int fa4rt_bind_constant(DLTensor *tensor, const FA4RtConstant *constant,
                        const DLTensor *neighbor) {
  tensor->device = neighbor->device;
  if (isEmpty(*tensor))
    return FA4_SUCCESS;
  const Driver *driver;
  if (int status = Driver::getCurrent(driver))
    return status;
  ScopedContext context(*driver);
  if (int status = context.enter(neighbor->device.device_id))
    return status;
  ScopedContext::Key key;
  if (int status = context.getKey(constant->digest, key))
    return status;

  auto &[mutex, addresses] = ProcessCache<Constants>::get();
  std::lock_guard lock(mutex);
  uintptr_t &address = addresses[key];
  if (!address) {
    if (int status = allocateResident(*driver, constant->bytes,
                                      getDenseBytes(*tensor), address))
      return status;
    context.keepAlive();
  }
  tensor->data = reinterpret_cast<void *>(address);
  return FA4_SUCCESS;
}

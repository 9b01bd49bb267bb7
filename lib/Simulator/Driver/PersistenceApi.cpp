//===- PersistenceApi.cpp - Entry points for persisting lines of L2 -------===//

#include "Driver/Driver.h"

using namespace fa4sim;

namespace {

Persistence &current(Driver &driver) {
  return driver.persistence[driver.settings.chip];
}

size_t &findLimit(Driver &driver, int limit) {
  if (limit != /*PERSISTING_L2_CACHE_SIZE*/ 6)
    fail(Status::InvalidValue, "limit ", limit, " is not simulated");
  return current(driver).limit;
}

AccessPolicyWindow &findWindow(Driver &driver, void *stream, int attribute) {
  if (attribute != /*ACCESS_POLICY_WINDOW*/ 1)
    fail(Status::InvalidValue, "attribute ", attribute, " is not simulated");
  return current(driver).windows[stream];
}

void checkWindow(const AccessPolicyWindow &window) {
  using Property = AccessPolicyWindow::Property;
  if (window.bytes > maxWindowBytes)
    fail(Status::InvalidValue, "num_bytes must be at most ", maxWindowBytes,
         ", got ", window.bytes);
  if (!(window.hitRatio >= 0 && window.hitRatio <= 1))
    fail(Status::InvalidValue, "hitRatio must be 0 to 1, got ",
         window.hitRatio);
  if (window.hit > Property::Persisting || window.miss > Property::Streaming)
    fail(Status::InvalidValue,
         "hitProp must be 0 to 2 and missProp 0 or 1, got ",
         unsigned(window.hit), " and ", unsigned(window.miss));
}

} // namespace

FA4SIM_EXPORT cuCtxGetLimit(size_t *value, int limit) {
  return enterDriver(__func__, Needs::Context, [&](Driver &driver) {
    dereference(value, "pvalue") = findLimit(driver, limit);
  });
}

FA4SIM_EXPORT cuCtxSetLimit(int limit, size_t value) {
  return enterDriver(__func__, Needs::Context, [&](Driver &driver) {
    size_t &setting = findLimit(driver, limit);
    size_t most = maxPersistingBytes(*driver.settings.chip);
    if (value > most)
      fail(Status::InvalidValue, "value must be at most ", most, ", got ",
           value);
    setting = value;
  });
}

FA4SIM_EXPORT cuCtxResetPersistingL2Cache() {
  return enterDriver(__func__, Needs::Context, [](Driver &) {});
}

FA4SIM_EXPORT cuStreamGetAttribute(void *stream, int attribute,
                                   AccessPolicyWindow *value) {
  return enterDriver(__func__, Needs::Context, [&](Driver &driver) {
    dereference(value, "value_out") = findWindow(driver, stream, attribute);
  });
}

FA4SIM_EXPORT cuStreamSetAttribute(void *stream, int attribute,
                                   const AccessPolicyWindow *value) {
  return enterDriver(__func__, Needs::Context, [&](Driver &driver) {
    AccessPolicyWindow &window = findWindow(driver, stream, attribute);
    checkWindow(dereference(value, "value"));
    window = *value;
  });
}

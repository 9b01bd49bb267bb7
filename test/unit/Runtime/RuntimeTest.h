// Runs the runtime on a simulated Hopper, through the spy.

#ifndef FA4_TEST_UNIT_RUNTIME_RUNTIMETEST_H
#define FA4_TEST_UNIT_RUNTIME_RUNTIMETEST_H

#include "SpyDriver.h"
#include "fa4-c/Runtime.h"
#include "fa4-c/Simulator.h"

#include <gtest/gtest.h>

class RuntimeTest : public testing::Test {
protected:
  void SetUp() override {
    spy = {};
    ASSERT_EQ(fa4rt_use_driver(SPY_DRIVER), FA4_SUCCESS) << fa4_last_error();
    ASSERT_EQ(fa4sim_configure("sm_90a", 0, 0), 0);
  }

  static testing::AssertionResult errorHas(const char *text) {
    std::string error = fa4_last_error();
    return testing::AssertionResult(error.find(text) != std::string::npos)
           << "the error is: " << error;
  }

  Spy &spy = getSpy();
};

#endif // FA4_TEST_UNIT_RUNTIME_RUNTIMETEST_H

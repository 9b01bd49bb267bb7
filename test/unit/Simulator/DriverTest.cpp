//===- DriverTest.cpp - The entry points and their rules ------------------===//

#include "KernelTest.h"

#include <bit>
#include <cstdio>
#include <sys/mman.h>
#include <thread>

namespace {

constexpr int smCount = 16, capabilityMajor = 75, capabilityMinor = 76;
constexpr int maxDynamicSharedBytes = 8, clusterDimension = 4;

int attribute(int which) {
  int value = -1;
  EXPECT_EQ(cuDeviceGetAttribute(&value, which, 0), Success);
  return value;
}

class DriverTest : public KernelTest {
protected:
  /// A kernel of at most 64 threads that adds 1 to the word it is given.
  void SetUp() override {
    KernelTest::SetUp();
    ASSERT_EQ(cuModuleLoadData(&loaded, R"(.version 8.0
        .target sm_90
        .address_size 64
        .entry count(.param .u64 p) .maxntid 64, 1, 1 {
          .reg .b64 a;
          ld.param.u64 a, [p];
          red.global.add.u32 [a], 1;
        })"),
              Success);
    ASSERT_EQ(cuModuleGetFunction(&function, loaded, "count"), Success);
  }
  void TearDown() override { EXPECT_EQ(cuModuleUnload(loaded), Success); }

  CUresult count(void *word, unsigned threads = 1, unsigned shared = 0) {
    auto address = reinterpret_cast<uintptr_t>(word);
    void *parameters[] = {&address};
    return cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, shared, nullptr,
                          parameters, nullptr);
  }

  void *loaded = nullptr, *function = nullptr;
};

TEST_F(DriverTest, TheHostCannotReadAnAllocation) {
  uint64_t address = 0;
  ASSERT_EQ(cuMemAlloc_v2(&address, 4), Success);
  EXPECT_DEATH(std::printf("%d", *std::bit_cast<char *>(address)), "");
  EXPECT_EQ(cuMemFree_v2(address), Success);
}

TEST_F(DriverTest, EachChipHasItsOwnContext) {
  unsigned long long blackwell = 0, hopper = 0, again = 0;
  ASSERT_EQ(cuCtxGetId(nullptr, &blackwell), Success);
  EXPECT_EQ(attribute(capabilityMajor), 10);

  ASSERT_EQ(fa4sim_configure("sm_90a", 3, 0), 0);
  ASSERT_EQ(cuCtxGetId(nullptr, &hopper), Success);
  EXPECT_NE(hopper, blackwell);
  EXPECT_EQ(attribute(capabilityMajor), 9);
  EXPECT_EQ(attribute(capabilityMinor), 0);
  EXPECT_EQ(attribute(smCount), 3);
  EXPECT_EQ(count(nullptr), InvalidHandle);

  EXPECT_EQ(fa4sim_configure("sm_80", 0, 0), InvalidValue);
  useChip("sm_100a");
  ASSERT_EQ(cuCtxGetId(nullptr, &again), Success);
  EXPECT_EQ(again, blackwell);
}

TEST_F(DriverTest, TheCtasOfALaunchShareAGridIdThatNoOtherHas) {
  std::string fragment = "mov.u64 %d0, %gridid; cvt.u32.u64 %r1, %d0;"
                         "st.b32 [%mine], %r1;";
  ASSERT_EQ(run(fragment, 1, 2), Success);
  uint32_t first = out[0];
  EXPECT_EQ(out[1], first);
  ASSERT_EQ(run(fragment, 1, 2), Success);
  EXPECT_NE(out[0], first);
}

TEST_F(DriverTest, ThreadsNeedAContextAndMayLaunchTogether) {
  uint32_t total = 0;
  ASSERT_EQ(fa4sim_register_memory(&total, 4), 0);
  void *context = nullptr;
  ASSERT_EQ(cuCtxGetCurrent(&context), Success);
  std::vector<std::thread> threads(4);
  for (std::thread &thread : threads) {
    thread = std::thread([&] {
      EXPECT_EQ(count(&total), InvalidContext);
      EXPECT_EQ(cuCtxPushCurrent_v2(context), Success);
      for (int launch = 0; launch < 50; ++launch)
        EXPECT_EQ(count(&total, 33), Success);
      EXPECT_EQ(cuCtxPopCurrent_v2(nullptr), Success);
      EXPECT_EQ(cuCtxSynchronize(), InvalidContext);
    });
  }
  for (std::thread &thread : threads)
    thread.join();
  EXPECT_EQ(total, 4U * 50 * 33);
  EXPECT_EQ(fa4sim_unregister_memory(&total, 4), 0);
}

TEST_F(DriverTest, AllocationsAreBoundedAndEndWhenFreed) {
  uint64_t address = 0;
  ASSERT_EQ(cuMemAlloc_v2(&address, 12), Success);
  EXPECT_EQ(address % 256, 0U);
  uint32_t word = 5;
  Words words(3);
  ASSERT_EQ(cuMemcpyHtoD_v2(address, &word, 4), Success);
  ASSERT_EQ(cuMemsetD32Async(address + 4, 9, 1, nullptr), Success);
  ASSERT_EQ(cuMemcpyDtoH_v2(words.data(), address, 12), Success);
  EXPECT_EQ(words, (Words{5, 9, 0xFFFFFFFF}));
  EXPECT_EQ(cuMemcpyDtoH_v2(words.data(), address + 4, 12), InvalidValue);
  EXPECT_EQ(cuMemFree_v2(address), Success);
  EXPECT_EQ(cuMemFree_v2(address), InvalidValue);
  EXPECT_EQ(cuMemcpyHtoD_v2(address, &word, 4), InvalidValue);
}

TEST_F(DriverTest, RegisteredRangesMayOverlapRepeatAndBeHuge) {
  constexpr size_t bytes = size_t{16} << 30;
  auto *base = static_cast<char *>(
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  ASSERT_NE(base, MAP_FAILED);
  char *last = base + bytes - 4;
  for (size_t size : {bytes, bytes, size_t{64}})
    ASSERT_EQ(fa4sim_register_memory(base, size), 0);

  ASSERT_EQ(fa4sim_unregister_memory(base, bytes), 0);
  EXPECT_EQ(count(last), Success);
  EXPECT_EQ(*last, 1);
  ASSERT_EQ(fa4sim_unregister_memory(base, bytes), 0);
  EXPECT_EQ(count(last), IllegalAddress);
  EXPECT_EQ(count(base + 60), Success);
  EXPECT_EQ(fa4sim_unregister_memory(base, bytes), InvalidValue);
  EXPECT_EQ(fa4sim_unregister_memory(base, 64), 0);
  munmap(base, bytes);
}

TEST_F(DriverTest, LaunchesAreCheckedAgainstTheKernel) {
  uint32_t total = 0;
  ASSERT_EQ(fa4sim_register_memory(&total, 4), 0);
  EXPECT_EQ(count(&total, 0), InvalidValue);
  EXPECT_EQ(count(&total, 65), InvalidValue);
  EXPECT_EQ(count(&total, 1, 48 * 1024 + 1), InvalidValue);
  EXPECT_EQ(cuFuncSetAttribute(function, maxDynamicSharedBytes, 227 * 1024 + 1),
            InvalidValue);
  EXPECT_EQ(cuFuncSetAttribute(function, maxDynamicSharedBytes, 227 * 1024),
            Success);
  EXPECT_EQ(count(&total, 1, 227 * 1024), Success);

  auto address = reinterpret_cast<uintptr_t>(&total);
  void *parameters[] = {&address};
  CUlaunchAttribute cluster{clusterDimension, 0, {1, 1, 1}};
  CUlaunchConfig config{{2, 3, 5}, {7, 2, 1}, 0, nullptr, &cluster, 1};
  EXPECT_EQ(cuLaunchKernelEx(&config, function, parameters, nullptr), Success);
  EXPECT_EQ(total, 1U + 2 * 3 * 5 * 7 * 2);
  cluster.value[0] = 2;
  EXPECT_EQ(cuLaunchKernelEx(&config, function, parameters, nullptr), Success);
  EXPECT_EQ(total, 1U + 2 * (2 * 3 * 5 * 7 * 2));
  EXPECT_EQ(fa4sim_unregister_memory(&total, 4), 0);
}

TEST_F(DriverTest, BadHandlesAndNames) {
  void *missing = nullptr;
  int device = 0;
  const char *name = nullptr;
  EXPECT_EQ(cuModuleGetFunction(&missing, loaded, "absent"), NotFound);
  EXPECT_EQ(cuModuleUnload(&device), InvalidHandle);
  EXPECT_EQ(cuDeviceGet(&device, 1), InvalidDevice);
  EXPECT_EQ(cuModuleLoadData(&missing, nullptr), InvalidValue);
  ASSERT_EQ(cuGetErrorName(InvalidPtx, &name), Success);
  EXPECT_STREQ(name, "CUDA_ERROR_INVALID_PTX");
}

} // namespace

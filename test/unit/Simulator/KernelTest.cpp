//===- KernelTest.cpp - Runs fragments of PTX on the simulator ------------===//

#include "KernelTest.h"

#include <algorithm>

std::string substitute(std::string text,
                       const std::vector<std::string> &values) {
  for (size_t at = 0; (at = text.find('$', at)) != std::string::npos;) {
    const std::string &value = values.at(text[at + 1] - '0');
    text.replace(at, 2, value);
    at += value.size();
  }
  return text;
}

std::string registerList(int first, int count) {
  std::string list;
  for (int index = 0; index < count; ++index)
    list += ptx(index ? ", %r$0" : "{%r$0", first + index);
  return list + "}";
}

std::string waitFor(const std::string &barrier, int parity) {
  return ptx(R"({ .reg .pred done;
    WAIT: mbarrier.try_wait.parity.shared.b64 done, [$0], $1, 10000000;
    @done bra.uni DONE;
    bra.uni WAIT;
    DONE: })",
             barrier, parity);
}

static testing::AssertionResult has(const std::string &report,
                                    const std::string &text) {
  if (report.find(text) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no '" << text << "' in: " << report;
}

testing::AssertionResult reportHas(const std::string &text) {
  return has(fa4sim_last_report(), text);
}

testing::AssertionResult warningsHave(const std::string &text) {
  return has(fa4sim_warnings(), text);
}

uint64_t counter(const std::string &name) {
  std::string json = fa4sim_counters(), key = ptx("\"$0\": ", name);
  size_t at = json.find(key);
  return at == std::string::npos ? 0
                                 : std::stoull(json.substr(at + key.size()));
}

void KernelTest::SetUp() {
  ASSERT_EQ(cuInit(0), Success);
  useChip("sm_100a");
  void *context = nullptr;
  ASSERT_EQ(cuDevicePrimaryCtxRetain(&context, 0), Success);
  ASSERT_EQ(cuCtxSetCurrent(context), Success);
  allow("");
  fa4sim_reset_counters();
}

void KernelTest::allow(const char *rules) {
  ASSERT_EQ(fa4sim_set_checks(1, rules), 0);
}

void KernelTest::useChip(const std::string &name, uint64_t seed) {
  chip = name;
  ASSERT_EQ(fa4sim_configure(name.c_str(), 0, seed), 0);
}

std::string KernelTest::module(const std::string &fragment) const {
  return ptx(R"(.version 8.8
    .target $0
    .address_size 64
    .extern .shared .align 1024 .b8 smem[]; $3
    .visible .entry test(.param .u64 in, .param .u64 .ptr .align 1 out,
                         .param .align 64 .b8 map[128]) $1
    {
      .shared .align 8 .b64 bar[2];
      .reg .pred %p<8>, %first;
      .reg .b16 %h<8>;
      .reg .b32 %r<300>, %t, %warp, %smem;
      .reg .b64 %d<8>, %in, %out, %mine, %map;
      ld.param.b64 %in, [in];
      ld.param.b64 %out, [out];
      mov.b64 %map, map;
      cvta.param.u64 %map, %map;
      mov.u32 %smem, smem;
      mov.u32 %t, %tid.x;
      shr.u32 %warp, %t, 5;
      mov.u32 %r0, %ctaid.x;
      mov.u32 %r1, %ntid.x;
      mad.lo.u32 %t, %r0, %r1, %t;
      setp.eq.u32 %first, %t, 0;
      mad.wide.u32 %mine, %t, 4, %out;
      $2
      ret;
    })",
             chip, directives, fragment, declarations);
}

CUresult KernelTest::load(const std::string &text) {
  void *loaded = nullptr;
  CUresult status = cuModuleLoadData(&loaded, text.c_str());
  return status == Success ? cuModuleUnload(loaded) : status;
}

CUresult KernelTest::run(const std::string &fragment, unsigned threads,
                         unsigned ctas) {
  void *loaded = nullptr, *function = nullptr;
  if (CUresult status = cuModuleLoadData(&loaded, module(fragment).c_str()))
    return status;
  EXPECT_EQ(cuModuleGetFunction(&function, loaded, "test"), Success);
  EXPECT_EQ(cuFuncSetAttribute(function, 8, static_cast<int>(sharedBytes)),
            Success);

  std::ranges::fill(out, 0);
  for (Words *words : {&in, &out})
    fa4sim_register_memory(words->data(), 4 * words->size());
  auto inAddress = reinterpret_cast<uintptr_t>(in.data());
  auto outAddress = reinterpret_cast<uintptr_t>(out.data());
  void *parameters[] = {&inAddress, &outAddress, &map};
  CUresult status = cuLaunchKernel(function, ctas, 1, 1, threads, 1, 1,
                                   sharedBytes, nullptr, parameters, nullptr);
  for (Words *words : {&in, &out})
    fa4sim_unregister_memory(words->data(), 4 * words->size());
  EXPECT_EQ(cuModuleUnload(loaded), Success);
  return status;
}

testing::AssertionResult KernelTest::fails(CUresult status,
                                           const std::string &text,
                                           const std::string &fragment,
                                           unsigned threads) {
  CUresult actual = run(fragment, threads);
  if (actual != status)
    return testing::AssertionFailure()
           << "expected status " << status << ", got " << actual;
  return reportHas(text);
}

std::string KernelTest::stageInput() const {
  return ptx(R"({ .reg .b32 i, step, word, to; .reg .b64 from; .reg .pred more;
    mov.u32 i, %t;
    mov.u32 step, %ntid.x;
    COPY: setp.lt.u32 more, i, $0;
    mad.wide.u32 from, i, 4, %in;
    mad.lo.u32 to, i, 4, %smem;
    @more ld.global.nc.b32 word, [from];
    @more st.shared.b32 [to], word;
    add.u32 i, i, step;
    @more bra COPY;
    fence.proxy.async;
    bar.sync 0; })",
             std::ssize(in));
}

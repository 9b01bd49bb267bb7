//===- KernelTest.h - Runs fragments of PTX on the simulator --------------===//

#ifndef FA4_SIMULATOR_KERNELTEST_H
#define FA4_SIMULATOR_KERNELTEST_H

#include "DriverApi.h"
#include "fa4-c/Simulator.h"

#include <gtest/gtest.h>

#include <bit>
#include <string>
#include <vector>

using Words = std::vector<uint32_t>;

inline uint32_t bitsOf(float value) { return std::bit_cast<uint32_t>(value); }
inline float floatOf(uint32_t bits) { return std::bit_cast<float>(bits); }

/// Replaces $0 to $9 in `text` with the arguments.
std::string substitute(std::string text,
                       const std::vector<std::string> &values);
inline std::string spell(std::string text) { return text; }
inline std::string spell(int64_t number) { return std::to_string(number); }
template <typename... Arguments>
std::string ptx(std::string text, const Arguments &...arguments) {
  return substitute(std::move(text), {spell(arguments)...});
}

/// "{%r<first>, %r<first + 1>, ...}"
std::string registerList(int first, int count);
/// A loop that waits for a phase of an mbarrier, as compilers write it.
std::string waitFor(const std::string &barrier, int parity);

/// Succeeds if the latest report contains `text`.
testing::AssertionResult reportHas(const std::string &text);
/// Succeeds if some warning contains `text`.
testing::AssertionResult warningsHave(const std::string &text);
/// The value of a counter; 0 if it is absent.
uint64_t counter(const std::string &name);

/// A fragment runs inside a kernel that provides:
///   %t, %warp    the thread's index in the grid and the warp's in the CTA
///   %first       whether this is thread 0
///   %in, %out    the addresses of `in` and `out`
///   %mine        the address of out[%t]
///   %map         the generic address of `map`
///   smem, %smem  the dynamic shared memory, at a multiple of 1024
///   bar, bar+8   room for two mbarriers
///   %p0-7, %h0-7, %r0-299, %d0-7   scratch of 1, 16, 32 and 64 bits
class KernelTest : public testing::Test {
protected:
  static constexpr int seeds = 16;

  void SetUp() override;
  void useChip(const std::string &name, uint64_t seed = 0);

  /// Turns errors under these rules into warnings, for the rest of the test.
  static void allow(const char *rules);

  std::string module(const std::string &fragment) const;
  static CUresult load(const std::string &text);
  /// Loads and launches. `out` is zeroed first.
  CUresult run(const std::string &fragment, unsigned threads = 32,
               unsigned ctas = 1);

  /// Whether the fragment gives `status` and a report that contains `text`.
  testing::AssertionResult fails(CUresult status, const std::string &text,
                                 const std::string &fragment,
                                 unsigned threads = 32);

  /// Copies `in` to shared memory and synchronizes the CTA.
  std::string stageInput() const;

  std::string chip, directives, declarations;
  Words in = Words(4), out = Words(1024);
  CUtensorMap map{};
  unsigned sharedBytes = 16 * 1024;
};

#endif // FA4_SIMULATOR_KERNELTEST_H

//===- HostCpu.h - Vector units of the machine we run on ------------------===//
//
// Hot loops are compiled once per instruction set and picked at run time, so
// one binary serves every host. All variants give the same results.
//
//===----------------------------------------------------------------------===//

#ifndef FA4_SIMULATOR_SUPPORT_HOSTCPU_H
#define FA4_SIMULATOR_SUPPORT_HOSTCPU_H

#if defined(__x86_64__)
#define FA4SIM_AVX2 [[gnu::target("avx2,fma,bmi,bmi2")]]
#define FA4SIM_AVX512 [[gnu::target("avx2,fma,avx512f")]]
#define FA4SIM_HOST_HAS(feature) __builtin_cpu_supports(feature)
#else
#define FA4SIM_AVX2
#define FA4SIM_AVX512
#define FA4SIM_HOST_HAS(feature) false
#endif

// A loop vectorizes only if its calls are inlined. GCC's flatten attribute does
// that at every depth; Clang must be told at the statement.
#ifdef __clang__
#define FA4SIM_INLINE_CALLS [[clang::always_inline]]
#else
#define FA4SIM_INLINE_CALLS
#endif

namespace fa4sim {

inline bool hostHasAvx2() {
  return FA4SIM_HOST_HAS("avx2") && FA4SIM_HOST_HAS("fma") &&
         FA4SIM_HOST_HAS("bmi2");
}

inline bool hostHasAvx512() { return FA4SIM_HOST_HAS("avx512f"); }

} // namespace fa4sim

#endif // FA4_SIMULATOR_SUPPORT_HOSTCPU_H

// Kernels for a cluster of two CTAs. Every asynchronous instruction in them is
// CUTLASS's own, and so are the descriptors.

#include <cute/arch/cluster_sm90.hpp>
#include <cute/arch/copy_sm100.hpp>
#include <cute/arch/copy_sm100_tma.hpp>
#include <cute/arch/tmem_allocator_sm100.hpp>
#include <cute/atom/mma_traits_sm100.hpp>
#include <cutlass/arch/barrier.h>

using namespace cute;
using Barrier = cutlass::arch::ClusterTransactionBarrier;

constexpr auto kEvictFirst = uint64_t(TMA::CacheHintSm90::EVICT_FIRST);
constexpr auto kEvictNormal = uint64_t(TMA::CacheHintSm100::EVICT_NORMAL);
constexpr uint16_t kBothCtas = 0b11;

extern __shared__ __align__(1024) char sharedBytes[];

constexpr int kBox = 256;

struct Boxes {
  int values[5][kBox];
  uint64_t loaded;
};

// Each CTA gets a box of its own from tensors of 2, 3 and 4 axes, and then
// both CTAs' boxes of the last again, by multicast.
extern "C" __global__ void gather(const __grid_constant__ TmaDescriptor two,
                                  const __grid_constant__ TmaDescriptor three,
                                  const __grid_constant__ TmaDescriptor four,
                                  int *out) {
  auto &[values, loaded] = *reinterpret_cast<Boxes *>(sharedBytes);
  int rank = block_rank_in_cluster(), column = 16 * rank;
  if (threadIdx.x == 0) {
    prefetch_tma_descriptor(&two);
    prefetch_tma_descriptor(&three);
    prefetch_tma_descriptor(&four);
    Barrier::init(&loaded, 1);
    cutlass::arch::fence_barrier_init();
  }
  cluster_sync();
  if (threadIdx.x == 0) {
    Barrier::arrive_and_expect_tx(&loaded, sizeof(values));
    SM90_TMA_LOAD::copy(&two, &loaded, kEvictFirst, values[0], column, 0);
    SM90_TMA_LOAD::copy(&three, &loaded, kEvictFirst, values[1], column, 0, 0);
    SM90_TMA_LOAD::copy(&four, &loaded, kEvictFirst, values[2], column, 0, 0,
                        0);
    SM90_TMA_LOAD_MULTICAST::copy(&four, &loaded, kBothCtas, kEvictFirst,
                                  values[3 + rank], column, 0, 0, 0);
  }
  Barrier::wait(&loaded, 0);
  for (int box = 0; box < 5; ++box)
    out[(5 * rank + box) * kBox + threadIdx.x] = values[box][threadIdx.x];
  cluster_sync();
}

constexpr int kRows = 128, kColumns = 32, kDepth = 64;
constexpr auto kK = UMMA::Major::K;

struct Operands {
  bfloat16_t a[kRows * kDepth], b[kColumns * kDepth];
  uint64_t loaded, multiplied;
  uint32_t accumulator;
};

template <int rows>
__device__ uint64_t describe(bfloat16_t *matrix, int step) {
  auto layout = tile_to_shape(UMMA::Layout_K_SW128_Atom<bfloat16_t>{},
                              Shape<Int<rows>, Int<kDepth>>{});
  Tensor whole = make_tensor(make_smem_ptr(matrix), layout);
  return UMMA::make_umma_desc<kK>(
      local_tile(whole, Shape<Int<rows>, _16>{}, make_coord(0, step)));
}

__device__ void writeOut(uint32_t accumulator, uint32_t *out) {
  int rank = block_rank_in_cluster(), warp = threadIdx.x / 32;
  for (int column = 0; column < kColumns; ++column) {
    uint32_t value;
    SM100_TMEM_LOAD_32dp32b1x::copy(accumulator + (32 * warp << 16) + column,
                                    value);
    cutlass::arch::fence_view_async_tmem_load();
    out[(rank * kRows + threadIdx.x) * kColumns + column] = value;
  }
}

// Each CTA loads half of A and half of B, and tells only the first. That one
// multiplies for both, and is the only one that the MMAs tell.
extern "C" __global__ void
multiplyAsPair(const __grid_constant__ TmaDescriptor aMap,
               const __grid_constant__ TmaDescriptor bMap, uint32_t *out) {
  auto &[a, b, loaded, multiplied, accumulator] =
      *reinterpret_cast<Operands *>(sharedBytes);
  int rank = block_rank_in_cluster(), warp = threadIdx.x / 32;
  TMEM::Allocator2Sm allocator;
  if (threadIdx.x == 0) {
    Barrier::init(&loaded, 2);
    Barrier::init(&multiplied, 1);
    cutlass::arch::fence_barrier_init();
  }
  __syncwarp();
  if (warp == 0) {
    allocator.allocate(kColumns, &accumulator);
    allocator.release_allocation_lock();
  }
  cluster_sync();

  if (threadIdx.x == 0) {
    Barrier::arrive_and_expect_tx(&loaded, sizeof(a) + sizeof(b) / 2,
                                  /*cta_id=*/0,
                                  /*pred=*/1);
    SM100_TMA_2SM_LOAD::copy(&aMap, &loaded, kEvictNormal, a, 0, 0, 0, rank);
    SM100_TMA_2SM_LOAD::copy(&bMap, &loaded, kEvictNormal, b, 0, 0, 0, rank);
  }
  __syncwarp();
  if (rank == 0 && warp == 0) {
    using Mma = SM100_MMA_F16BF16_2x1SM_SS<bfloat16_t, bfloat16_t, float,
                                           2 * kRows, kColumns, kK, kK>;
    uint64_t instruction =
        UMMA::make_runtime_instr_desc<bfloat16_t, bfloat16_t, float, 2 * kRows,
                                      kColumns, kK, kK>();
    Barrier::wait(&loaded, 0);
    for (int step = 0; step < kDepth / 16; ++step)
      Mma::fma(describe<kRows>(a, step), describe<kColumns / 2>(b, step),
               accumulator, /*scaleC=*/step > 0, instruction);
    cutlass::arch::umma_arrive_2x1SM(&multiplied);
    Barrier::wait(&multiplied, 0);
  }
  cluster_sync();

  writeOut(accumulator, out);
  cluster_sync();
  if (warp == 0)
    allocator.free(accumulator, kColumns);
}

// Each CTA multiplies its half of A by all of B, of which it multicasts half.
// Its MMAs tell both CTAs, as they must before either may refill B.
extern "C" __global__ void
multiplyApart(const __grid_constant__ TmaDescriptor aMap,
              const __grid_constant__ TmaDescriptor bMap, uint32_t *out) {
  auto &[a, b, loaded, multiplied, accumulator] =
      *reinterpret_cast<Operands *>(sharedBytes);
  int rank = block_rank_in_cluster(), warp = threadIdx.x / 32;
  TMEM::Allocator1Sm allocator;
  if (threadIdx.x == 0) {
    Barrier::init(&loaded, 1);
    Barrier::init(&multiplied, 2);
    cutlass::arch::fence_barrier_init();
  }
  __syncwarp();
  if (warp == 0)
    allocator.allocate(kColumns, &accumulator);
  cluster_sync();

  if (threadIdx.x == 0) {
    Barrier::arrive_and_expect_tx(&loaded, sizeof(a) + sizeof(b));
    SM90_TMA_LOAD::copy(&aMap, &loaded, kEvictFirst, a, 0, 0, 0, rank);
    SM90_TMA_LOAD_MULTICAST::copy(&bMap, &loaded, kBothCtas, kEvictNormal,
                                  b + rank * kColumns / 2 * kDepth, 0, 0, 0,
                                  rank);
  }
  __syncwarp();
  if (warp == 0) {
    using Mma = SM100_MMA_F16BF16_SS<bfloat16_t, bfloat16_t, float, kRows,
                                     kColumns, kK, kK>;
    uint64_t instruction =
        UMMA::make_runtime_instr_desc<bfloat16_t, bfloat16_t, float, kRows,
                                      kColumns, kK, kK>();
    Barrier::wait(&loaded, 0);
    for (int step = 0; step < kDepth / 16; ++step)
      Mma::fma(describe<kRows>(a, step), describe<kColumns>(b, step),
               accumulator, /*scaleC=*/step > 0, instruction);
    cutlass::arch::umma_arrive_multicast(&multiplied, kBothCtas);
  }
  Barrier::wait(&multiplied, 0);

  writeOut(accumulator, out);
  cluster_sync();
  if (warp == 0)
    allocator.free(accumulator, kColumns);
}

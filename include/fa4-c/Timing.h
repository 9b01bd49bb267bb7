/*===- Timing.h - The simulator's estimate of time ----------------*- C -*-===*\
|*
|* libfa4sim.so can estimate how many clocks a launch would take, and where its
|* warps would stall. docs/timing.md describes the model and its accuracy. These
|* functions are thread-safe, and act on the whole process.
|*
\*===----------------------------------------------------------------------===*/

#ifndef FA4_C_TIMING_H
#define FA4_C_TIMING_H

#ifdef __cplusplus
extern "C" {
#endif

#define FA4SIM_TIMING_OFF 0
/* A sample of the clusters is timed, and all of them run. */
#define FA4SIM_TIMING_WHOLE_GRID 1
/* Of a kernel with MMAs only that sample runs, so its outputs are incomplete.
 */
#define FA4SIM_TIMING_SAMPLE_ONLY 2

/* Chooses how later launches run. Any mode but FA4SIM_TIMING_OFF also forgets
 * the estimates so far. Returns 0 or a CUresult code. */
int fa4sim_set_timing(int mode);

/* A JSON array with an object for each launch that was timed:
 *
 *   kernel, chip, sms, ctas, timed_ctas
 *   estimated_clocks       of the whole launch
 *   estimated_memory_clocks  how many of those Blackwell's memory is busy
 *
 * and, of its first CTA:
 *
 *   shared_bytes, tensor_columns
 *   estimated_cta_clocks
 *   estimated_busy         the share of those clocks in which each unit works:
 *                          tensor, mufu, fma, alu, issue, shared_memory, copy
 *   warps                  for each, its registers per thread (0 if the kernel
 *                          does not use setmaxnreg) and its stalls, longest
 *                          first: PTX line, estimated_clocks, and what for
 *
 * Valid until the calling thread calls this function again. */
const char *fa4sim_timing_report(void);

/* The first million clocks of each such launch's first cluster, in Chrome's
 * trace format. Valid until the calling thread calls this function again. */
const char *fa4sim_timing_trace(void);

#ifdef __cplusplus
}
#endif

#endif /* FA4_C_TIMING_H */

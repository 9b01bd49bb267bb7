/*===- Simulator.h - Extensions of the simulated CUDA driver ------*- C -*-===*\
|*
|* libfa4sim.so is a CUDA driver library that executes PTX text on the CPU.
|* Beside the driver's own entry points it exports the functions below. All are
|* thread-safe; those that return int give 0 or a CUresult code.
|*
\*===----------------------------------------------------------------------===*/

#ifndef FA4_C_SIMULATOR_H
#define FA4_C_SIMULATOR_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Lets kernels access a host array in place. Ranges may overlap and repeat,
 * and their pages are not touched. */
int fa4sim_register_memory(const void *base, size_t bytes);

/* Undoes one registration with the same base and size. */
int fa4sim_unregister_memory(const void *base, size_t bytes);

/* Chooses the chip, its number of SMs and the seed of the interleaving, for the
 * whole process. A null chip or sms <= 0 selects the environment's default.
 * Each chip has its own primary context, and a thread that has a current
 * context follows the switch. */
int fa4sim_configure(const char *chip, int sms, uint64_t seed);

/* Turns the hazard checks on (enabled > 0) or off (0), and names the rules that
 * are to give a warning instead of an error: "race,proxy-fence", "all" or "".
 * A negative or null argument selects the environment's default. */
int fa4sim_set_checks(int enabled, const char *allowed);

/* The warnings since the last reset, one per line, each ending in its rule's
 * name in brackets. Valid until the calling thread calls this function again.
 */
const char *fa4sim_warnings(void);

/* The description of the latest failure, or "" if there was none. Valid until
 * the calling thread calls this function again. */
const char *fa4sim_last_report(void);

/* A flat JSON object of counts since the last reset. Valid until the calling
 * thread calls this function again. */
const char *fa4sim_counters(void);

/* Clears the counters and the warnings. */
void fa4sim_reset_counters(void);

#ifdef __cplusplus
}
#endif

#endif /* FA4_C_SIMULATOR_H */

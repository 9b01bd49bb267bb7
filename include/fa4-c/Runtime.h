// The C runtime that compiled fa4 functions call: libfa4rt.so.

#ifndef FA4_C_RUNTIME_H
#define FA4_C_RUNTIME_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FA4RT_EXPORT __attribute__((visibility("default")))

/// What a compiled function returns.
enum {
  FA4_SUCCESS = 0,
  /// A tensor or the workspace is not what the function needs.
  FA4_ERROR_INVALID_ARGUMENT = 1,
  /// There is no driver, or the device is not the chip compiled for.
  FA4_ERROR_UNAVAILABLE = 2,
  /// The driver refused a call, or the simulator found a fault in a kernel.
  FA4_ERROR_DRIVER = 3,
};

/// Explains the calling thread's latest failure. Valid until its next one.
FA4RT_EXPORT const char *fa4_last_error(void);

/// Makes the calling thread launch through the CUDA driver library at `path`,
/// such as libfa4sim.so. Null restores the default: the library that
/// `FA4_DRIVER` names, or else libcuda.so.1.
FA4RT_EXPORT int fa4rt_use_driver(const char *path);

/// Succeeds if the calling thread's driver has a `device`th device, and writes
/// its chip's name, such as "sm_90a".
FA4RT_EXPORT int fa4rt_get_chip(int device, char *name, size_t capacity);

/// Waits until all the work on a stream of the `device`th device has finished.
FA4RT_EXPORT int fa4rt_synchronize(int device, void *stream);

/// While `on`, compiled functions that this thread calls check types and shapes
/// and load their kernels, but enqueue nothing. Tensors need no data then, and
/// the workspace may be null.
FA4RT_EXPORT void fa4rt_set_load_only(int on);

/// Past this many compiled modules in a context, loading another unloads the
/// one used least recently, unless a graph has captured it.
enum { FA4RT_MAX_MODULES = 2048 };

/// What TMA needs of an address and of every stride but the last, in bytes.
enum { FA4RT_TMA_ALIGNMENT = 16 };

/// Whether kernels can read `tensor` in place, with TMA or without. A caller
/// may copy one that they cannot.
FA4RT_EXPORT int fa4rt_is_readable(const DLTensor *tensor, int withTma);

/// Names a window that has begun. Its field is private.
typedef struct {
  uint64_t id;
} FA4RtPersistence;

/// Asks L2 to keep the `bytes` at `address` for the kernels that follow on
/// `stream`, or as many as the device allows. A failure changes nothing.
/// While the stream is being captured, no more of L2 is set aside than before.
FA4RT_EXPORT int fa4rt_persist_begin(int device, void *stream,
                                     const void *address, size_t bytes,
                                     FA4RtPersistence *saved);

/// Undoes `fa4rt_persist_begin` and frees the persisting lines of L2 at once,
/// without waiting for the stream.
FA4RT_EXPORT int fa4rt_persist_end(const FA4RtPersistence *saved);

// The rest is called by generated code, and changes along with the compiler.

/// Tensor element types. `F4E2M1` is stored as bytes, two codes in each.
typedef enum {
  FA4RT_BF16,
  FA4RT_F16,
  FA4RT_F32,
  FA4RT_I8,
  FA4RT_I32,
  FA4RT_I64,
  FA4RT_F8E4M3,
  FA4RT_F8E8M0,
  FA4RT_F4E2M1,
  FA4RT_BOOL,
  FA4RT_I16,
  FA4RT_F64,
  FA4RT_F8E5M2,
} FA4RtElement;

/// As `fa4_host.param` defines them.
typedef enum {
  FA4RT_TENSOR_MAP,
  FA4RT_POINTER,
  FA4RT_EXTENT,
  FA4RT_STRIDE,
  FA4RT_ITEMS,
  FA4RT_ROWS,
  FA4RT_L2_BYTES,
  FA4RT_RAGGED_MAP,
  FA4RT_COUNTER,
} FA4RtParamKind;

enum { FA4RT_MAX_BOX_RANK = 5, FA4RT_MAX_PARAMS = 128 };

typedef struct {
  int64_t kind;
  int64_t operand;
  int64_t axis;
  int64_t swizzle;
  /// Of a ragged map, just the rows, the columns and the heads.
  int64_t box[FA4RT_MAX_BOX_RANK];
} FA4RtParam;

/// The compiled kernels of one `gpu.module`.
typedef struct {
  /// Identifies the contents. An address would not: JIT code gets unloaded.
  uint64_t digest[2];
  const char *chip;
  const char *ptx;
  /// Null in code compiled for the simulator alone.
  const void *cubin;
} FA4RtImage;

/// What is known of one `fa4_host.launch` at compile time.
typedef struct {
  const FA4RtImage *image;
  const char *kernel;
  int64_t threads;
  int64_t sharedBytes;
  /// At most how many CTAs there are for each SM, or 0 for one for each item.
  int64_t persistent;
  int64_t numInputs;
  int64_t numOutputs;
  /// What errors call the inputs and then the outputs.
  const char *const *names;
  int64_t numParams;
  const FA4RtParam *params;
} FA4RtLaunch;

/// The bytes of a constant tensor.
typedef struct {
  uint64_t digest[2];
  const void *bytes;
} FA4RtConstant;

/// Checks a tensor's type and shape. A negative entry of `shape` allows any.
FA4RT_EXPORT int fa4rt_check_tensor(const DLTensor *tensor, const char *name,
                                    int64_t element, int64_t rank,
                                    const int64_t *shape);

FA4RT_EXPORT int fa4rt_check_pointer(const void *pointer, const char *name);

FA4RT_EXPORT int fa4rt_require_equal(int64_t actual, int64_t expected,
                                     const char *actualName,
                                     const char *expectedName);

FA4RT_EXPORT int fa4rt_require(int64_t holds, const char *message);

/// Describes in `view` a part of `source`, whose axes may be in another order.
/// `ranges` has an offset, a size and a step for each axis of the source, and
/// `axes` names those that the view has. `layout` has room for two words for
/// each.
FA4RT_EXPORT int fa4rt_slice(DLTensor *view, const char *name, int64_t rank,
                             int64_t *layout, const DLTensor *source,
                             const int64_t *ranges, const int64_t *axes);

/// The same for all of `source` in another shape, with which `layout` starts.
FA4RT_EXPORT int fa4rt_reshape(DLTensor *view, const char *name, int64_t rank,
                               int64_t *layout, const DLTensor *source);

/// Points a dense `tensor` to a copy of `constant` on the device of `neighbor`.
/// Only the first call in a context makes that.
FA4RT_EXPORT int fa4rt_bind_constant(DLTensor *tensor,
                                     const FA4RtConstant *constant,
                                     const DLTensor *neighbor);

/// Writes the number of SMs of the device that `tensor` is on.
FA4RT_EXPORT int fa4rt_count_sms(const DLTensor *tensor, int64_t *count);

/// Writes 1 if the address and the strides of `tensor` suit TMA, and otherwise
/// 0.
FA4RT_EXPORT int fa4rt_is_aligned(const DLTensor *tensor, int64_t *isAligned);

/// Describes in `tensor` a dense tensor that follows the `*used` bytes already
/// reserved in the workspace, and adds its own bytes to them.
FA4RT_EXPORT int fa4rt_reserve(DLTensor *tensor, int64_t element, int64_t rank,
                               int64_t *shape, size_t *used);

/// Points a reserved tensor into `workspace`, on the device of `neighbor`.
FA4RT_EXPORT int fa4rt_bind(DLTensor *tensor, void *workspace,
                            const DLTensor *neighbor);

/// Checks that `tensors[written]` overlaps neither itself nor an earlier one of
/// `tensors`. If it starts as a copy of one, `source` is that one's index, and
/// `fa4rt_copy` checks the pair; otherwise `source` is -1.
FA4RT_EXPORT int fa4rt_check_overlap(const DLTensor *const *tensors,
                                     const char *const *names, int64_t written,
                                     int64_t source);

/// Enqueues on `stream` the zeroing of a dense tensor.
FA4RT_EXPORT int fa4rt_clear(const DLTensor *tensor, const char *name,
                             void *stream);

/// Enqueues on `stream` a copy between dense tensors of one type and shape. If
/// `inPlace` allows it, they may instead be one tensor, of any layout.
FA4RT_EXPORT int fa4rt_copy(const DLTensor *target, const char *targetName,
                            const DLTensor *source, const char *sourceName,
                            int64_t inPlace, void *stream);

/// Checks where `tensors` lie in memory and enqueues the kernel on `stream`.
/// It is loaded even for no items, so that no later call has to load it.
/// With -1 items it is only loaded.
FA4RT_EXPORT int fa4rt_launch(const FA4RtLaunch *launch, void *stream,
                              int64_t items, const DLTensor *const *tensors);

/// The same for a kernel that may start before the one ahead of it has
/// finished.
FA4RT_EXPORT int fa4rt_launch_dependent(const FA4RtLaunch *launch, void *stream,
                                        int64_t items,
                                        const DLTensor *const *tensors);

/// Writes the ordinal of the device that `stream` is on.
FA4RT_EXPORT int fa4rt_find_device(void *stream, int64_t *device);

/// Describes in `tensor` a memref on that device. `layout` holds its address,
/// offset, sizes and strides, and is overwritten.
FA4RT_EXPORT int fa4rt_describe(DLTensor *tensor, int64_t element, int64_t rank,
                                int64_t *layout, int64_t device);

/// Gives a memref in host memory a dense copy on device 0.
FA4RT_EXPORT int fa4rt_stage(DLTensor **tensor, int64_t element, int64_t rank,
                             const int64_t *layout, int64_t isOutput);

FA4RT_EXPORT int fa4rt_stage_workspace(void **workspace, const size_t *bytes);

/// Waits, copies back the outputs, and frees all that this thread has staged.
FA4RT_EXPORT int fa4rt_unstage(void);

/// After a failure, prints it and ends the process.
FA4RT_EXPORT int fa4rt_exit_on_error(int status, const char *place);

#ifdef __cplusplus
}
#endif

#endif // FA4_C_RUNTIME_H

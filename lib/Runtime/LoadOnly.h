// The mode in which calls load their kernels and enqueue nothing.

#ifndef FA4_LIB_RUNTIME_LOADONLY_H
#define FA4_LIB_RUNTIME_LOADONLY_H

namespace fa4rt {

/// What the calling thread last gave to `fa4rt_set_load_only`.
bool isLoadOnly();

} // namespace fa4rt

#endif // FA4_LIB_RUNTIME_LOADONLY_H

// The mode in which calls load their kernels and enqueue nothing.

#include "LoadOnly.h"

#include "fa4-c/Runtime.h"

static thread_local bool loadOnly = false;

bool fa4rt::isLoadOnly() { return loadOnly; }

void fa4rt_set_load_only(int on) { loadOnly = on != 0; }

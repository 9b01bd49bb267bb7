// The entry point of the fa4-opt tool.

#ifndef FA4_C_OPT_H
#define FA4_C_OPT_H

#ifdef __cplusplus
extern "C" {
#endif

/// Runs fa4-opt and returns its exit status. Call it once in a process.
int fa4OptMain(int argc, char **argv);

#ifdef __cplusplus
}
#endif

#endif // FA4_C_OPT_H

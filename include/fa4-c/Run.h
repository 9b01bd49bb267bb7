// The entry point of the fa4-run tool.

#ifndef FA4_C_RUN_H
#define FA4_C_RUN_H

#ifdef __cplusplus
extern "C" {
#endif

/// Runs fa4-run and returns its exit status. Call it once in a process.
int fa4RunMain(int argc, char **argv);

#ifdef __cplusplus
}
#endif

#endif // FA4_C_RUN_H

// Compiles a function, runs it, and checks its results.

#include "fa4-c/Run.h"

int main(int argc, char **argv) { return fa4RunMain(argc, argv); }

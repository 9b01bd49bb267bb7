// Runs passes on a module, or compiles it.

#include "fa4-c/Opt.h"

int main(int argc, char **argv) { return fa4OptMain(argc, argv); }

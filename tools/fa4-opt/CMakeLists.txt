fa4_add_tool(fa4-opt fa4-opt.cpp)

fa4_add_tool(fa4-run fa4-run.cpp)

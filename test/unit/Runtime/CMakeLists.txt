add_library(fa4spy SHARED SpyDriver.cpp)
target_link_libraries(fa4spy PRIVATE fa4sim ${CMAKE_DL_LIBS})
# What the spy does not define is found in the simulator, through it.
target_link_options(fa4spy PRIVATE LINKER:--no-as-needed)

add_executable(RuntimeTests CounterTest.cpp LaunchTest.cpp PersistenceTest.cpp)
target_compile_definitions(RuntimeTests PRIVATE
  SPY_DRIVER="$<TARGET_FILE:fa4spy>")
target_link_libraries(RuntimeTests PRIVATE fa4rt fa4spy fa4sim GTest::gtest_main)
gtest_discover_tests(RuntimeTests DISCOVERY_MODE PRE_TEST)

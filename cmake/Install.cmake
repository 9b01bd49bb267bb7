# What `cmake --install` gives. The Runtime component, which the wheel holds,
# needs no LLVM. Development is for other MLIR compilers.

include(CMakePackageConfigHelpers)

install(TARGETS FA4 fa4rt fa4sim fa4-opt fa4-run EXPORT FA4Targets
  RUNTIME DESTINATION bin COMPONENT Runtime
  LIBRARY DESTINATION lib COMPONENT Runtime
  INCLUDES DESTINATION include)
install(DIRECTORY include/fa4-c DESTINATION include COMPONENT Runtime)

get_property(archives GLOBAL PROPERTY FA4_ARCHIVES)
if(TARGET FA4Plugin)
  list(APPEND archives FA4Plugin)
endif()
install(TARGETS ${archives} EXPORT FA4Targets
  ARCHIVE DESTINATION lib COMPONENT Development
  LIBRARY DESTINATION lib COMPONENT Development
  INCLUDES DESTINATION include)
install(DIRECTORY include/fa4 ${PROJECT_BINARY_DIR}/include/fa4
  DESTINATION include COMPONENT Development
  FILES_MATCHING PATTERN *.h PATTERN *.inc PATTERN *.td PATTERN CMakeFiles EXCLUDE)

configure_file(cmake/FA4Config.cmake.in FA4Config.cmake @ONLY)
write_basic_package_version_file(FA4ConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/FA4Config.cmake ${PROJECT_BINARY_DIR}/FA4ConfigVersion.cmake
  DESTINATION lib/cmake/FA4 COMPONENT Development)
install(EXPORT FA4Targets NAMESPACE FA4:: DESTINATION lib/cmake/FA4 COMPONENT Development)

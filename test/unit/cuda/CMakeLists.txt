if(NOT TARGET OsloCudaBackend)
  return()
endif()

add_executable(AttentionCases AttentionCases.cpp)
set_target_properties(AttentionCases PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(AttentionCases PRIVATE
  OsloCodegen OsloCudaAttention OsloProgram)

oslo_unit_test(CudaDeviceTest AttentionTest.cpp DeviceTest.cpp
  LINKS OsloCudaBackend)
add_dependencies(CudaDeviceTest AttentionCases)
target_compile_definitions(CudaDeviceTest PRIVATE
  OSLO_ATTENTION_CASES_TOOL="$<TARGET_FILE:AttentionCases>")
# The references are plain loops, and slow without it.
target_compile_options(CudaDeviceTest PRIVATE -O1)

oslo_unit_test(NcclTest NcclTest.cpp LINKS OsloCudaBackend)

oslo_runtime_library(OsloToyModel ToyModel.cpp LINKS OsloCpuBackend OsloTrainer)
add_executable(toy-runtime ToyRuntime.cpp)
set_target_properties(toy-runtime PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(toy-runtime PRIVATE OsloToyModel)

oslo_unit_test(RuntimeTest
  CheckpointTest.cpp
  DataTest.cpp ExecutorTest.cpp LaunchTest.cpp PlannedBinaryTest.cpp
  ProgramTest.cpp SharedClockTest.cpp StateTest.cpp StepTest.cpp
  FeedTest.cpp
  ControlTest.cpp LogTest.cpp
  LINKS OsloToyModel)
add_dependencies(RuntimeTest toy-runtime)
target_compile_definitions(RuntimeTest PRIVATE
  TOY_RUNTIME="$<TARGET_FILE:toy-runtime>")

oslo_unit_test(MpiCommunicatorTest MpiCommunicatorTest.cpp
  LINKS OsloCpuBackend OsloLaunch)

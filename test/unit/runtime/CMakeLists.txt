oslo_runtime_library(OsloToyModel ToyModel.cpp LINKS OsloCpuBackend OsloTrainer)
add_executable(toy-runtime ToyRuntime.cpp)
set_target_properties(toy-runtime PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(toy-runtime PRIVATE OsloMain OsloToyModel)

oslo_unit_test(RuntimeTest
  CheckpointTest.cpp
  DataTest.cpp ExecutorTest.cpp LaunchTest.cpp PlannedBinaryTest.cpp
  ProgramTest.cpp SharedClockTest.cpp StateTest.cpp StepTest.cpp
  FeedTest.cpp SideChannelTest.cpp
  ControlTest.cpp LogTest.cpp
  LINKS OsloToyModel)
add_dependencies(RuntimeTest toy-runtime)
target_compile_definitions(RuntimeTest PRIVATE
  TOY_RUNTIME="$<TARGET_FILE:toy-runtime>")

oslo_unit_test(CpuCommunicatorTest CpuCommunicatorTest.cpp
  LINKS OsloCpuBackend)
add_test(NAME CpuCommunicatorTestOverTcp COMMAND CpuCommunicatorTest)
set_tests_properties(CpuCommunicatorTestOverTcp PROPERTIES
  ENVIRONMENT OSLO_CPU_LINK=tcp)
add_test(NAME CpuCommunicatorTestOverMpi
  COMMAND ${MPIEXEC_EXECUTABLE} --allow-run-as-root --oversubscribe
    --bind-to none --mca plm isolated --mca pml ob1 --mca btl self,vader
    --mca btl_vader_single_copy_mechanism none -np 6
    $<TARGET_FILE:CpuCommunicatorTest>)

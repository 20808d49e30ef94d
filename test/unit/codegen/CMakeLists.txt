oslo_unit_test(CodegenTest
  IndexingTest.cpp
  KernelTest.cpp
  LayerTest.cpp
  MathTest.cpp
  RandomProgramTest.cpp
  Reference.cpp
  Runner.cpp
  LINKS OsloCodegen)

target_compile_definitions(CodegenTest PRIVATE
  OSLO_HAS_STANDINS=$<TARGET_EXISTS:OsloStandins>)
if(TARGET OsloCudaBackend)
  target_sources(CodegenTest PRIVATE StandinLaunch.cpp)
  target_link_libraries(CodegenTest PRIVATE OsloStandins)
endif()

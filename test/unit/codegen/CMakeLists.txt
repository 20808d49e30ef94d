oslo_unit_test(CodegenTest
  EmulatedGpu.cpp
  KernelTest.cpp
  LayerTest.cpp
  MathTest.cpp
  RandomProgramTest.cpp
  Reference.cpp
  Runner.cpp
  LINKS OsloCodegen)

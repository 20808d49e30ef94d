oslo_unit_test(CpuLibraryTest
  AttentionTest.cpp
  ConvolutionTest.cpp
  MatmulTest.cpp
  ThreadPoolTest.cpp
  LINKS OsloCpuLibrary OsloProgram)
# The references are plain loops, and slow without it.
target_compile_options(CpuLibraryTest PRIVATE -O1)

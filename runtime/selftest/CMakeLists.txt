oslo_runtime_library(OsloSelfTest
  AttentionReference.cpp ConvolutionReference.cpp KernelReference.cpp
  MatmulReference.cpp SeededTensor.cpp SelfTest.cpp Trial.cpp
  LINKS OsloOptim)

oslo_runtime_library(OsloProgram
  Convolution.cpp HostMemory.cpp Mesh.cpp Names.cpp PlannedBinary.cpp
  Serialization.cpp
  LINKS OsloSupport)

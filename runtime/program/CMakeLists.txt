oslo_runtime_library(OsloProgram
  Convolution.cpp EntryPoints.cpp
  HostMemory.cpp Mesh.cpp Names.cpp PlannedBinary.cpp
  Serialization.cpp
  LINKS OsloSupport)

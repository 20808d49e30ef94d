oslo_runtime_library(OsloProgram Mesh.cpp PlannedBinary.cpp Serialization.cpp
  LINKS OsloSupport)

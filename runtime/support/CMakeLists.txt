oslo_runtime_library(OsloSupport
  Checksum.cpp
  File.cpp MachineMemory.cpp Pages.cpp Pulse.cpp TemporaryFolder.cpp Text.cpp)

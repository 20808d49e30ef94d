oslo_runtime_library(OsloSupport
  File.cpp MachineMemory.cpp Pages.cpp Pulse.cpp TemporaryFolder.cpp Text.cpp)

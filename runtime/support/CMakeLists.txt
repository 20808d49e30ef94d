oslo_runtime_library(OsloSupport
  Checksum.cpp File.cpp MachineMemory.cpp Needs.cpp Pages.cpp Pulse.cpp
  SharedLibrary.cpp TemporaryFolder.cpp Text.cpp
  LINKS ${CMAKE_DL_LIBS})

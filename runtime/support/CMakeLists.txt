oslo_runtime_library(OsloSupport
  Checksum.cpp File.cpp Limits.cpp MachineMemory.cpp Needs.cpp Pages.cpp
  Pulse.cpp SavedText.cpp SharedLibrary.cpp Shell.cpp Size.cpp Suggestion.cpp
  TemporaryFolder.cpp Text.cpp
  LINKS ${CMAKE_DL_LIBS})

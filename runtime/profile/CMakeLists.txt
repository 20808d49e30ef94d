oslo_runtime_library(OsloProfile
  Probe.cpp Profiler.cpp SharedClock.cpp Slices.cpp
  LINKS OsloExecute OsloOptions)
target_link_libraries(OsloProfile PRIVATE nlohmann_json::nlohmann_json)

oslo_runtime_library(OsloState
  Averaged.cpp Initializer.cpp ParameterTables.cpp Sources.cpp State.cpp
  LINKS OsloCheckpoint OsloExecute OsloOptim)
target_link_libraries(OsloState PRIVATE nlohmann_json::nlohmann_json)

oslo_runtime_library(OsloState
  Adapter.cpp Averaged.cpp Initializer.cpp ParameterTables.cpp State.cpp
  LINKS OsloCheckpoint OsloExecute OsloOptim)
target_link_libraries(OsloState PRIVATE nlohmann_json::nlohmann_json)

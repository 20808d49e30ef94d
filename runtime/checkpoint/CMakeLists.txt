find_package(nlohmann_json REQUIRED)

oslo_runtime_library(OsloCheckpoint
  Checkpoint.cpp Hold.cpp Manifest.cpp ModelFolder.cpp Part.cpp
  RunFolder.cpp WholeTensor.cpp
  LINKS OsloData OsloProgram)
target_link_libraries(OsloCheckpoint PRIVATE nlohmann_json::nlohmann_json)

find_package(nlohmann_json REQUIRED)

oslo_runtime_library(OsloData
  DataFile.cpp Npy.cpp Safetensors.cpp StoredTensor.cpp
  LINKS OsloSupport)
target_link_libraries(OsloData PRIVATE nlohmann_json::nlohmann_json)

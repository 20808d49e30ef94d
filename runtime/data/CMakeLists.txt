find_package(nlohmann_json REQUIRED)
# Static where it can be, so that a planned binary needs no more libraries.
find_library(OSLO_ZLIB NAMES libz.a z REQUIRED)

oslo_runtime_library(OsloData
  ColumnReader.cpp DataFile.cpp DataSpec.cpp Inflater.cpp Npy.cpp Npz.cpp
  OpenFiles.cpp PythonStream.cpp Safetensors.cpp StoredTensor.cpp TokenFile.cpp
  LINKS OsloSupport)
target_link_libraries(OsloData PRIVATE nlohmann_json::nlohmann_json ${OSLO_ZLIB})

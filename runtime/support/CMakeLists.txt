oslo_runtime_library(OsloSupport File.cpp TemporaryFolder.cpp Text.cpp)

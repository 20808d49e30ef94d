oslo_runtime_library(OsloSupport File.cpp Pages.cpp TemporaryFolder.cpp Text.cpp)

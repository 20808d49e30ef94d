oslo_runtime_library(OsloSupport File.cpp Text.cpp)

oslo_library(OsloAllocate Allocate.cpp Packing.cpp LINKS OsloExecDialect)

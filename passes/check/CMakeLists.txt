oslo_library(OsloCheck Accesses.cpp Check.cpp Communication.cpp Overlap.cpp
  LINKS OsloExecDialect)

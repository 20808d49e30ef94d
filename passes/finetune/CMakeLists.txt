oslo_library(OsloFineTune FreezePass.cpp LoraPass.cpp NamePattern.cpp
  LINKS OsloDialect OsloSplit)

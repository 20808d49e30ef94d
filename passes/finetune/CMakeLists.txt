oslo_library(OsloFineTune FreezePass.cpp LoraPass.cpp LINKS OsloDialect)

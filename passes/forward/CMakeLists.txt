oslo_library(OsloForward DropTrainingPass.cpp Modes.cpp LINKS OsloDialect)

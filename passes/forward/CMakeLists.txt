oslo_library(OsloForward DropTrainingPass.cpp Followers.cpp Modes.cpp
  LINKS OsloDialect)

oslo_runtime_library(OsloLaunch
  Launcher.cpp Placement.cpp Processes.cpp Terminal.cpp
  LINKS OsloSupport)

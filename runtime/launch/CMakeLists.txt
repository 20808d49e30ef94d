oslo_runtime_library(OsloLaunch
  Launcher.cpp Placement.cpp Processes.cpp Signals.cpp Terminal.cpp
  LINKS OsloSupport)

oslo_runtime_library(OsloControl
  Callback.cpp RateControl.cpp Schedule.cpp Steering.cpp
  LINKS OsloLaunch OsloOptions)

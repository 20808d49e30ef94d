oslo_library(OsloCalibrate Calibrate.cpp Fit.cpp ProbeProgram.cpp Probes.cpp
  LINKS OsloPasses OsloToolSupport)

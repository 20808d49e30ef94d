oslo_library(OsloAutodiff AutodiffPass.cpp Expand.cpp Loss.cpp Reports.cpp
  LINKS OsloForward)

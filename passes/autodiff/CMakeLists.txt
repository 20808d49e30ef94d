oslo_library(OsloAutodiff AutodiffPass.cpp Expand.cpp Loss.cpp LINKS OsloDialect)

oslo_library(OsloAutodiff AutodiffPass.cpp Expand.cpp LINKS OsloDialect)

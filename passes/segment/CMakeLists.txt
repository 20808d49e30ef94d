oslo_library(OsloSegment Cuts.cpp SegmentPass.cpp LINKS OsloDialect)

oslo_library(OsloSegment
  Cuts.cpp ExpertRows.cpp SegmentPass.cpp StackWeights.cpp LINKS OsloForward)

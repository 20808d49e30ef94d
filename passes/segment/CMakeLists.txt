oslo_library(OsloSegment
  Cuts.cpp ExpertRows.cpp Follower.cpp Outliner.cpp SegmentPass.cpp
  StackWeights.cpp LINKS OsloForward)

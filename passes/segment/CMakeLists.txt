oslo_library(OsloSegment
  ChannelsLast.cpp Cuts.cpp ExpertRows.cpp Follower.cpp Outliner.cpp SegmentPass.cpp
  StackWeights.cpp LINKS OsloForward)

oslo_library(OsloAllocate Allocate.cpp Packing.cpp LINKS OsloExecDialect)

find_package(Boost REQUIRED CONFIG)
oslo_library(OsloSplit
  Activations.cpp
  Front.cpp
  MinCut.cpp
  NamedOps.cpp
  Pieces.cpp
  Policies.cpp
  Remat.cpp
  Slices.cpp
  Split.cpp
  SplitPass.cpp
  LINKS OsloForward OsloFuse Boost::headers)

oslo_library(OsloPartition
  DimClasses.cpp
  PartitionPass.cpp
  Partitioner.cpp
  PrintRulesPass.cpp
  Resharder.cpp
  Sharding.cpp
  LINKS OsloAutodiff)

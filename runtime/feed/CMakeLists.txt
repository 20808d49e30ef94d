oslo_runtime_library(OsloFeed
  BatchOrder.cpp BoundFile.cpp Dataset.cpp Feed.cpp RowReader.cpp
  LINKS OsloData OsloExecute OsloOptions)

oslo_runtime_library(OsloExecute Executor.cpp Shard.cpp Together.cpp
  LINKS OsloProgram)

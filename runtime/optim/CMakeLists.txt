oslo_runtime_library(OsloOptim Groups.cpp Hyperparameters.cpp
  LINKS OsloOptions OsloProgram)

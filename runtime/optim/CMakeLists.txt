oslo_runtime_library(OsloOptim Groups.cpp Hyperparameters.cpp StepSettings.cpp
  LINKS OsloOptions OsloProgram)

oslo_runtime_library(OsloSave
  Checkpoints.cpp FinalSave.cpp Output.cpp Restore.cpp Save.cpp SaveLayout.cpp
  Snapshot.cpp
  LINKS OsloLaunch OsloState)

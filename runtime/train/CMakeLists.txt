oslo_runtime_library(OsloStepSettings StepSettings.cpp
  LINKS OsloOptim)

oslo_runtime_library(OsloTrainer
  Adapter.cpp BatchOrder.cpp Dataset.cpp Executor.cpp
  Initializer.cpp Job.cpp Probe.cpp Profiler.cpp
  RunFile.cpp Save.cpp Shard.cpp SharedClock.cpp Slices.cpp State.cpp
  Statistics.cpp Trainer.cpp Announcements.cpp
  Checkpoints.cpp FinalSave.cpp Output.cpp Restore.cpp SaveLayout.cpp
  Snapshot.cpp Together.cpp
  Evaluator.cpp Session.cpp Stepper.cpp Task.cpp
  Averaged.cpp ParameterTables.cpp
  BoundFile.cpp Feed.cpp RowReader.cpp
  LINKS OsloCheckpoint OsloControl OsloLaunch OsloLog OsloSelfTest OsloStepSettings)
target_link_libraries(OsloTrainer PRIVATE nlohmann_json::nlohmann_json)

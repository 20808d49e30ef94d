oslo_runtime_library(OsloTrainer
  Announcements.cpp Evaluator.cpp Job.cpp RunFile.cpp Session.cpp Statistics.cpp
  Stepper.cpp Task.cpp Trainer.cpp
  LINKS OsloControl OsloFeed OsloLog OsloProfile OsloSave OsloSelfTest)
target_link_libraries(OsloTrainer PRIVATE nlohmann_json::nlohmann_json)

oslo_runtime_library(OsloLog
  EventFile.cpp Progress.cpp Recorder.cpp StepLog.cpp StepRecord.cpp LINKS OsloLaunch)
target_link_libraries(OsloLog PRIVATE nlohmann_json::nlohmann_json)

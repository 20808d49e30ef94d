oslo_runtime_library(OsloInference
  Evaluate.cpp Generation.cpp Inference.cpp Predict.cpp PredictionFile.cpp
  Predictor.cpp Rollout.cpp
  LINKS OsloTrainer)
target_link_libraries(OsloInference PRIVATE nlohmann_json::nlohmann_json)

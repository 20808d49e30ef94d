find_package(CURL 7.85 REQUIRED)

oslo_library(OsloImport
  Activation.cpp
  BuiltInShapes.cpp
  Config.cpp
  ConfigImport.cpp
  Gpt2.cpp
  Http.cpp
  Hub.cpp
  IrImport.cpp
  LanguageModel.cpp
  Llama.cpp
  Messages.cpp
  ModelSource.cpp
  Rotary.cpp
  System.cpp
  LINKS OsloDialect OsloData CURL::libcurl nlohmann_json::nlohmann_json)

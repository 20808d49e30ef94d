option(OSLO_FUZZ "Link fuzzers; tools/dev fuzz sets this and the flags" OFF)

oslo_runtime_library(OsloFuzzParser Parser.cpp LINKS OsloSupport)
oslo_runtime_library(OsloFuzzer Fuzzer.cpp LINKS OsloFuzzParser)
oslo_runtime_library(OsloCorpusTest CorpusTest.cpp
  LINKS OsloFuzzParser GTest::gmock)
target_compile_definitions(OsloCorpusTest PRIVATE
  OSLO_CORPUS="${CMAKE_CURRENT_SOURCE_DIR}/corpus")

oslo_runtime_library(OsloRuntimeParsers RuntimeParsers.cpp
  LINKS OsloCheckpoint OsloControl OsloFeed OsloLaunch
        nlohmann_json::nlohmann_json)
oslo_library(OsloCompilerParsers CompilerParsers.cpp LINKS OsloImport OsloPlan)

foreach(side Runtime Compiler)
  oslo_unit_test(${side}CorpusTest $<TARGET_OBJECTS:OsloCorpusTest>
    LINKS OsloFuzzParser Oslo${side}Parsers)
  if(OSLO_FUZZ)
    add_executable(${side}Fuzzer $<TARGET_OBJECTS:OsloFuzzer>)
    target_link_libraries(${side}Fuzzer PRIVATE OsloFuzzParser
                          Oslo${side}Parsers -fsanitize=fuzzer)
  endif()
endforeach()

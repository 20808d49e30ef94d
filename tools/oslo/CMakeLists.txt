add_executable(oslo CommandLine.cpp Commands.cpp Main.cpp)
target_compile_definitions(oslo PRIVATE OSLO_VERSION="${PROJECT_VERSION}")
target_link_libraries(oslo PRIVATE OsloImport OsloFitOptions)

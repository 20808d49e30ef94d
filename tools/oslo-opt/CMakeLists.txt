add_executable(oslo-opt CompilePipeline.cpp ImportPass.cpp oslo-opt.cpp)
target_link_libraries(oslo-opt PRIVATE OsloImport OsloPasses OsloReport)

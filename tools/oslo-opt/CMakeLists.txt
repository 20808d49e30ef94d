add_executable(oslo-opt CompilePipeline.cpp oslo-opt.cpp)
target_link_libraries(oslo-opt PRIVATE OsloPasses OsloReport)

add_executable(oslo-opt CompilePipeline.cpp ImportPass.cpp SimulatePass.cpp
  oslo-opt.cpp)
target_precompile_headers(oslo-opt REUSE_FROM OsloPrecompiled)
target_link_libraries(oslo-opt PRIVATE OsloImport OsloPasses OsloReport)
